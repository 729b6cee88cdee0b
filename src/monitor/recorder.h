#pragma once

#include "launch/launch.h"
#include "launch/situation.h"

/// A recorder is a process that samples the GPUs of one launch on one node until the last of its ranks has
/// ended, however that did. The ranks find it through the lines "LAUNCH PID STARTED FILE" of a file in the
/// runtime directory, one for each, which the recorder takes out.
namespace gpuseat::monitor {

/// The hidden command through which gpuseat starts itself as a recorder.
inline constexpr const char* kRecorderCommand = "recorder";

struct RecordRequest {
  std::string directory;
  std::optional<double> interval;  ///< else it grows with the run, from half a second to ten
  std::string kind;
  Strings command;
  Strings flags = {};
};

/// Has the launch recorded for as long as this process lives, and returns the recording's path.
std::string join_recording(const launch::Launch& launch, const RecordRequest& request);

/// Records whatever runs on the GPUs that `top` would show, until a signal comes or the recording is removed.
void record_node(const launch::Situation& here, const RecordRequest& request);

/// Adds whole lines. A recording that cannot take them is no reason to stop a job.
void add_to_recording(const std::string& path, std::string_view lines);

/// Its orders come on standard input, and its standard output is the recording.
int run_recorder();

}  // namespace gpuseat::monitor
