#pragma once

#include <map>

#include "monitor/snapshot.h"
#include "os/descriptor.h"

namespace gpuseat::monitor {

/// Where snapshots come from.
class Feed {
 public:
  Feed() = default;
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  virtual ~Feed() = default;

  /// The next snapshot of every node, in the order of their names, unless the deadline comes first.
  virtual std::optional<std::vector<Snapshot>> next(const os::Deadline& deadline) = 0;
  /// Whether no more will come, because the job has ended.
  [[nodiscard]] virtual bool ended() const { return false; }
};

std::unique_ptr<Feed> local_feed(GpuWatcher watcher, double interval);

/// Runs `gpuseat ARGUMENTS` on every node of a Slurm job, where it must print relayed() snapshots.
/// Throws unless the job is running.
std::unique_ptr<Feed> job_feed(const std::string& job, const Strings& arguments, double interval,
                               const Environment& env);

/// A snapshot as short lines, which srun passes on whole however many nodes write at once.
std::string relayed(const Snapshot& snapshot);

/// Puts relayed snapshots together again.
class Relay {
 public:
  void add(std::string_view text);
  /// Those that are new since the last call, by the process that sent them.
  std::map<std::string, Snapshot> take() { return std::exchange(whole_, {}); }
  /// The last lines that were no part of a snapshot.
  [[nodiscard]] const Strings& other_lines() const { return other_lines_; }

 private:
  void add_line(const std::string& line);

  std::string unfinished_line_;
  std::map<std::string, std::string> bytes_by_sender_;
  std::map<std::string, Snapshot> whole_;
  Strings other_lines_;
};

}  // namespace gpuseat::monitor
