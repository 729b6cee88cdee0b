#pragma once

#include "batch/feed.h"

namespace gpuseat::batch {

/// Takes up the tasks that come after a batch has begun: those of `gpuseat add`, and lines that are appended
/// to its task file.
class Intake {
 public:
  /// It has taken up the feed so far when it is made. `file` is empty unless there is one to watch.
  Intake(TaskList& tasks, Journal& journal, std::string file = "");

  /// With `is_last`, a last line need not have its break. Returns what the user should hear.
  Strings look(bool is_last = false);
  /// Whether the task file has been changed in a way that a running batch cannot follow.
  [[nodiscard]] bool file_has_changed() const { return file_has_changed_; }
  [[nodiscard]] const FeedReader& feed() const { return feed_; }

 private:
  std::string look_at_file(bool is_last);

  TaskList& tasks_;
  Journal& journal_;
  FeedReader feed_;
  std::string file_;
  std::uint64_t stamp_ = 0;
  std::uint64_t seen_stamp_ = 0;
  bool file_has_changed_ = false;
};

}  // namespace gpuseat::batch
