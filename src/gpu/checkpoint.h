#pragma once

#include <functional>

#include "base/error.h"
#include "base/lists.h"
#include "gpu/telemetry.h"

/// Moves other processes' GPU state to host memory and back, with the driver's cuCheckpointProcess calls.
/// These start CUDA in the caller, so a short-lived process makes them.
///
/// A restore that finds too little GPU memory loses the process for good. So each checkpoint measures what it
/// frees, and no restore is tried without that much room.
namespace gpuseat::gpu {

/// The cards that the processes may use.
using Meters = std::vector<std::unique_ptr<Meter>>;

/// A process whose GPU state is in host memory.
struct Checkpoint {
  int pid = 0;
  std::vector<double> mib;  ///< that it had on each card
};
using Checkpoints = std::vector<Checkpoint>;

/// The driver can no longer run a process, and nothing brings it back.
class LostProcess : public Error {
 public:
  using Error::Error;
};

/// Why these cannot be restored onto a card just now, as in "GPU 0 is ...", or empty text.
std::string lack_of_room(const Checkpoints& checkpoints, int card, const Reading& reading);

/// Does the slow part of a first move ahead of it. A failure shows when the move is made.
void prepare_moves();
/// Moves those that use CUDA, whose calls to it then block. It refuses if one is not among `allowed`, where
/// that is given. If it throws, the others than a LostProcess run on as before. `note` hears before each step
/// what would have to be brought back if this process were killed, and at the end what has been moved.
void move_to_host(const Ints& pids, const std::optional<Ints>& allowed, const Meters& cards,
                  const std::function<void(const Checkpoints&)>& note);
/// If it throws, the others than a LostProcess are left in host memory.
void move_to_gpu(const Checkpoints& checkpoints, const Meters& cards);

}  // namespace gpuseat::gpu
