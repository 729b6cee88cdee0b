#pragma once

#include <string>

#include "os/descriptor.h"

namespace gpuseat::batch {

enum class Shortage { kNone, kMemory, kContexts };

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
  /// What the end of this attempt's output says that the GPU had too little of.
  [[nodiscard]] Shortage shortage() const;

 private:
  std::string path_;
  os::Descriptor file_;
  off_t start_ = 0;
  off_t shown_up_to_ = 0;
  std::optional<off_t> end_;
};

/// Its last bytes.
std::string log_end(const std::string& path, off_t most);

}  // namespace gpuseat::batch
