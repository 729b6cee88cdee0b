#pragma once

#include <deque>
#include <functional>

#include "batch/task_log.h"
#include "launch/say.h"

namespace gpuseat::batch {

/// How a batch reaches the user. None of these waits for a reader.
struct Console {
  launch::Say say;
  std::function<void(const std::string&)> output;
  /// Writes what it can of the output so far. True once nothing is left. Throws if the reader has gone.
  std::function<bool()> flush;
  std::function<void()> progress;
};

/// The tasks' output for --tag. The logs are the buffer: no more is read from them than the reader takes.
class TaggedOutput {
 public:
  using Running = std::vector<std::pair<int, TaskLog*>>;  ///< with their tasks' ids

  explicit TaggedOutput(const Console& console) : console_(console) {}

  void add_ended(int id, TaskLog log);
  /// False if the reader has stalled.
  bool show(const Running& running, const std::function<bool()>& has_time);
  [[nodiscard]] bool has_shown_all() const { return ended_.empty() && console_.flush(); }

 private:
  bool show_some(int id, TaskLog& log) const;

  const Console& console_;
  std::deque<std::pair<int, TaskLog>> ended_;
};

}  // namespace gpuseat::batch
