#pragma once

#include <optional>
#include <string>

#include "base/lists.h"
#include "base/text.h"

namespace gpuseat {

/// An MPS daemon that some seats attach to.
struct Daemon {
  Ints gpus;    ///< in the order in which its clients count them
  Ints serves;  ///< the same, unless GPUs have no UUIDs and it must count them all to serve some
  std::string directory;
  bool running = false;   ///< it was there before this launch
  bool foreign = false;   ///< the site or the user started it, not gpuseat
  bool required = false;  ///< time-slicing is no substitute
};

/// A live daemon that the program would attach to without gpuseat.
struct ForeignDaemon {
  std::string directory;
  std::optional<std::string> mask;  ///< its GPUs, by its own word or its CUDA_VISIBLE_DEVICES
  std::optional<Ints> gpus;         ///< what that mask names
  std::optional<double> default_share;
  bool serves_all = false;  ///< it is known to have no mask
};

struct MpsFacts {
  std::optional<std::string> control_program;
  bool has_interposer = false;  ///< whether the library for CUDA programs is installed
  std::optional<ForeignDaemon> foreign;
  Strings held;  ///< the keys of the daemons that `gpuseat mps start` keeps for this job
  /// Whether a daemon that must not be used may be listening where CUDA looks by default.
  bool default_directory_taken = false;
};

}  // namespace gpuseat
