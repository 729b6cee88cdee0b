#pragma once

/// A signal from a terminal, a shell or `pkill` does not pass through gpuseat. Where it would end the program
/// with work in flight, which can take an MPS server's other clients along, the program first asks its reaper
/// to have that work cancelled.
namespace gpuseat::driver {

/// Catches the signals that ask a program to end, unless it has its own way with them.
void defer_stop_signals();

}  // namespace gpuseat::driver
