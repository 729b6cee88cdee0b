#pragma once

#include <string>

#include "base/text.h"

/// A keeper is a small process that owns one MPS daemon. It starts the daemon for the first rank that asks,
/// watches the ranks' processes, and after the last has ended, however it did, stops the daemon and itself.
///
/// It listens at the daemon's pipe directory plus ".sock". One message goes each way:
///
///     join PID STARTED [hurry]  ready SHARE | failed TEXT  the daemon stays while that process lives
///     hold PID STARTED          likewise                   the same until `stop`; PID 0 is no process
///     renew PID STARTED         likewise                   as join, with a new daemon if it is idle
///     leave PID                 stopped | busy PROCESSES   takes back that process's joins
///     stop                      likewise                   ends the holds
///     status                    JOB, STEP, KEY, LABEL, MASK, HELD and PROCESSES, a line each
///
/// The socket is made before the directory and removed after it, both under the runtime directory's lock.
namespace gpuseat::mps {

/// The hidden command through which gpuseat starts itself as a keeper.
inline constexpr const char* kKeeperCommand = "mps-keeper";
inline constexpr int kListenerDescriptor = 3;
inline constexpr int kPresenceDescriptor = 4;

inline std::string keeper_socket(const std::string& directory) { return directory + ".sock"; }
/// A file with the first lines of the status, which exists while the daemon is held.
inline std::string held_mark(const std::string& directory) { return directory + ".held"; }

/// The arguments are: the runtime directory's parent, the control program, the timeout in ms, and the first
/// four lines of the status. The daemon's variables are the keeper's own.
int run_keeper(const Strings& arguments);

}  // namespace gpuseat::mps
