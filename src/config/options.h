#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/id_set.h"
#include "config/settings.h"

namespace gpuseat {

inline constexpr int kMostRanks = 8192;
inline constexpr int kMostGpus = 1024;

/// Entries of --map-gpu.
inline constexpr const char* kNoGpu = "none";
inline constexpr const char* kAnyGpu = "auto";

// In the order of the choices in the table of options.
enum class VendorChoice { kAuto, kNvidia, kAmd, kIntel };
enum class MemoryPolicy { kLocal, kBind, kNone };
enum class Visibility { kOwn, kAll, kKeep };
enum class GpuIds { kAuto, kIndex, kUuid };
enum class MpsMode { kAuto, kOn, kOff };
enum class SyncMode { kAuto, kSpin, kYield, kBlock };

inline constexpr std::string_view kSyncModes = "auto|spin|yield|block";
inline std::string sync_name(SyncMode mode) {
  return split(kSyncModes, '|').at(static_cast<std::size_t>(mode));
}

/// What a profile of `gpuseat tune` says besides options.
struct Profile {
  std::string name;
  std::string gpu_model;
  int per_gpu = 1;
};

/// How many ranks the node has, and which one this is.
struct RankOptions {
  std::optional<int> ranks;
  std::optional<int> local_rank;
  std::optional<int> local_size;
};

/// Which GPUs are used, and how a program is told.
struct GpuOptions {
  Strings gpus;  ///< single indices or UUIDs, as are the next two
  Strings exclude_gpus;
  Strings map_gpu;  ///< also kNoGpu, kAnyGpu, and Intel tiles such as "1.0"
  VendorChoice vendor = VendorChoice::kAuto;
  std::optional<int> gpus_per_rank;
  /// The flag or variable that makes a GPU a must, if any.
  std::string gpus_asked_by;
  std::optional<Visibility> visible;
  GpuIds gpu_ids = GpuIds::kAuto;
};

/// The cores, memory and network card that go with them.
struct HostOptions {
  bool keep_cpus = false;
  std::optional<IdSet> cpus;
  std::optional<int> cores_per_rank;
  bool near_cores_only = false;
  MemoryPolicy memory = MemoryPolicy::kLocal;
  bool choose_nic = true;
  bool point_ucx = false;  ///< at the chosen card
  IdSet exclude_cpus;
};

/// A variable from --env or from a file's [env].
struct AddedVariable {
  std::string name;
  std::string value;  ///< with placeholders
  std::string origin;
  bool overrides = false;  ///< the user's own; one from a file does not
};

/// The program, and what the user says of its variables and signals.
struct ProgramOptions {
  Strings command;   ///< empty where there is none, or each task has its own
  Strings programs;  ///< by --program
  std::vector<AddedVariable> added_variables;
  Strings kept_variables;
  int warn_signal = 0;  ///< with which it is warned before it is stopped; 0 for no warning
};

/// How processes share a GPU.
struct SharingOptions {
  MpsMode mps = MpsMode::kAuto;
  bool auto_share = false;
  std::optional<int> share;
  std::string share_origin = "--share";
  bool share_unchecked = false;
  std::optional<std::int64_t> memory_limit_mib;
  std::optional<int> connections;
  SyncMode sync = SyncMode::kAuto;
  bool may_outnumber_cores = false;  ///< later, when a batch has started more tasks
  bool interpose = true;
  /// The part of a card that this launch has reserved.
  struct Part {
    std::int64_t memory_mib = 0;  ///< of all its processes together; 0 if unknown
    bool is_fraction = false;     ///< else it was asked for by its memory alone
  };
  std::optional<Part> part;
  std::optional<Profile> profile;
};

/// Where gpuseat finds and keeps its own files, and how long it waits for a daemon.
struct RuntimeOptions {
  std::string topology;
  std::string runtime_parent;
  std::string ledger_directory;  ///< empty for the usual one
  std::string mps_log_directory;
  double mps_timeout_seconds = 20;
};

/// How to seat, checked for form. Whether it fits the node is found out later. A function that reads only one
/// of the parts takes only that.
struct Options : RankOptions, GpuOptions, HostOptions, SharingOptions, RuntimeOptions, ProgramOptions {};

namespace config {

inline constexpr const char* kDefaultRuntimeParent =
    "/tmp";  // TMPDIR can be long, shared, or different for each launch

/// The setting that holds the program and its arguments. It has no flag, variable or key.
inline constexpr const char* kCommandSetting = "command line";

/// These belong to `run` and `batch`.
inline constexpr OptionSpec kReportOption{
    "report", "DIR", "record what the GPUs do, for `gpuseat report DIR`", OptionSpec::kNotInFiles};
inline constexpr OptionSpec kReportIntervalOption{"report-interval", "SECONDS",
                                                  "between samples (default: from 0.5, growing to 10)",
                                                  OptionSpec::kNotInFiles};

inline constexpr OptionSpec kLedgerOption{"reserve-dir", "DIR",
                                          "the ledger of who uses which GPU (default /run/lock, else /tmp)"};

inline constexpr OptionSpec kHistoryOption{"history-dir", "DIR",
                                           "the history of who held which GPU (default /var/tmp)"};

/// How `run` and `batch` wait for their turn.
OptionSpecs reserve_options();
/// The options that `run` and `plan` share.
OptionSpecs seat_options();
Options read_options(const Settings& settings);
/// The number that --warn-signal names, or 0.
int warn_signal(const Settings& settings);
/// The seating options that this call was given, as flags for a gpuseat in another directory or on another
/// host.
Strings seat_flags(const Settings& settings, const Strings& except);

}  // namespace config
}  // namespace gpuseat
