#pragma once

/// Makes a program give up its core while it waits for the GPU, unless it has chosen how to wait.
namespace gpuseat::driver {

/// Whether there is anything for set_primary_waits() to do.
bool wants_other_wait();
/// For every device, after cuInit.
void set_primary_waits();
unsigned own_context_flags(unsigned flags);

}  // namespace gpuseat::driver
