#pragma once

#include <optional>
#include <string>

#include "catalog/launchers.h"
#include "config/options.h"
#include "rank/job.h"

namespace gpuseat::rank {

using catalog::Launcher;

/// Tells a gpuseat inside a seat from one under a new launcher.
inline constexpr const char* kSeatLaunchVariable = "GPUSEAT_SEAT_LAUNCH";

/// Who this process is among the ranks of its node.
struct Identity {
  const Launcher* launcher = nullptr;  ///< null without one, and inside a seat that gpuseat already gave
  std::optional<int> rank = 0;         ///< absent when the ranks must settle it among themselves
  int size = 1;
  bool inside_seat = false;
  std::string mark;  ///< the value for kSeatLaunchVariable

  [[nodiscard]] bool has(Launcher::Trait trait) const { return launcher != nullptr && launcher->has(trait); }
};

/// Throws when the variables contradict each other or leave the local size unknown.
Identity identify(const Surroundings& around, const Job& job, const RankOptions& options);

/// Takes every launcher's rank out of an environment. With it, an MPI library in a task would join the launch
/// that started gpuseat, and so the tasks of other nodes.
void leave_launch(Environment& env);
/// Whether some launcher's variables are there.
bool is_launched(const Environment& env);

/// A rank's place among those of all nodes, as far as its launcher says.
struct World {
  std::optional<int> rank = 0;
  std::optional<int> size = 1;
  std::string launch =
      {};  ///< the same for all of them and for no later launch; empty if there is no such text
};
World find_world(const Identity& who, const Environment& env);

/// The process that started this rank: the nearest ancestor that does not have the rank's own variable.
const Ancestor* launcher_process(const Surroundings& around, const Launcher& launcher);

/// Text that the ranks of one launch share and the next launch lacks, with a label for this rank among them.
struct LaunchTag {
  std::string launch;
  std::string member;
};
/// Nothing without a launcher. Works on variables that identify() refuses.
std::optional<LaunchTag> launch_tag(const Surroundings& around);

}  // namespace gpuseat::rank
