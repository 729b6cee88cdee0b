#pragma once

#include <string>

#include "base/text.h"
#include "batch/shortage.h"
#include "os/descriptor.h"

namespace gpuseat::batch {

/// A task writes straight to its log, so nothing is lost with a killed batch. Merged output is read back from
/// there.
class TaskLog {
 public:
  /// A first attempt starts the log anew; a later one adds to it.
  TaskLog(std::string path, bool first_attempt);

  [[nodiscard]] const std::string& path() const { return path_; }
  /// For the task. The batch needs no descriptor of its own.
  os::Descriptor take_descriptor() { return std::move(file_); }
  /// The attempt is over, so what the file gains from now on is the next one's.
  void close();
  /// The next whole lines, with the tag before each; once closed, also a last line that lacks its break.
  std::string tagged_lines(const std::string& tag);
  /// In this attempt's output, and in the files that it sent its output to.
  [[nodiscard]] Complaint complaint(const Strings& output_files) const;
  /// Where this attempt's output begins.
  [[nodiscard]] off_t start() const { return start_; }

 private:
  std::string path_;
  os::Descriptor file_;
  double began_ = os::wall_time();
  off_t start_ = 0;
  off_t shown_up_to_ = 0;
  std::optional<off_t> end_;
};

/// Its last bytes, but none before `start`.
std::string log_end(const std::string& path, off_t most, off_t start = 0);

}  // namespace gpuseat::batch
