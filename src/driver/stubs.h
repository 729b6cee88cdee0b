#pragma once

#include <cstddef>
#include <cstdint>

/// A stub saves the registers that carry arguments, passes the gates, and jumps to the driver with the stack
/// as it came. So it needs no signature.
namespace gpuseat::driver {

enum class Work : std::uint8_t {
  kOther,
  kKernel,
  kGraph,
  kUnmovable,  ///< it makes memory that a checkpoint cannot move
};

/// For the exported ones, in the order of GPUSEAT_LAUNCHES and then of GPUSEAT_OTHER_ENTRY_POINTS. Returns
/// the stub.
void* aim_stub(std::size_t stub, void* function, Work work);

/// For a function that was looked up. The function itself once the spare stubs are used up.
void* spare_stub(void* function, Work work);

}  // namespace gpuseat::driver
