#pragma once

#include "launch/launch.h"
#include "os/write_fence.h"
#include "tune/workspace.h"

namespace gpuseat::tune {

/// Keeps the runs of a search from writing to the user's files, however they come by the names.
class Confinement {
 public:
  /// Where the kernel cannot do that, throws if the command names a place of the user's that it could write
  /// to.
  Confinement(const TuneOptions& options, const Strings& command, const launch::Launch& launch,
              const Workspace& workspace);

  [[nodiscard]] bool is_enforced() const { return fence_.has_value(); }
  /// `start` forks the runs.
  void apply_to(const std::function<void()>& start) const { fence_ ? fence_->behind(start) : start(); }

 private:
  std::optional<os::WriteFence> fence_;
};

}  // namespace gpuseat::tune
