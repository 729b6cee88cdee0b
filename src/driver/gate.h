#pragma once

/// The library's side of a GatePage. Without one, none of this does anything.
namespace gpuseat::driver {

/// Attaches the page that the variables name, unless CUDA has started with another.
void attach_gate();
/// Lists this process, as it starts CUDA.
void join_gate();
[[nodiscard]] bool has_gate();
/// Whether every call is to come by await_gate().
[[nodiscard]] bool watches_use();

/// Notes a call, and waits while the program is parked.
void await_gate();
void mark_unmovable();

}  // namespace gpuseat::driver
