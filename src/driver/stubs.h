#pragma once

#include <cstddef>

/// A stub saves the registers that carry arguments, passes the gate, and jumps to the driver with the stack
/// as it came. So it needs no signature.
namespace gpuseat::driver {

/// For the exported ones, in the order of GPUSEAT_LAUNCHES.
void aim_stub(std::size_t stub, void* function);

/// For a launch that is newer than this library. The function itself once the spare stubs are used up.
void* spare_stub(void* function, bool is_graph);

}  // namespace gpuseat::driver
