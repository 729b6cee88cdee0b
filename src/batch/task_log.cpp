#include "batch/task_log.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "os/files.h"

namespace gpuseat::batch {

TaskLog::TaskLog(std::string path, bool first_attempt) : path_(std::move(path)) {
  const int flags = O_WRONLY | O_CREAT | O_APPEND | (first_attempt ? O_TRUNC : 0);
  file_ = os::Descriptor::open(path_, flags, 0666);
  if (!file_ && errno == ENOENT && os::make_directories(path_.substr(0, path_.rfind('/'))))
    file_ = os::Descriptor::open(path_, flags, 0666);
  if (!file_) {
    const std::string reason = errno_text(errno);
    throw Error(sformat("cannot make the log {}: {}", quoted(path_), reason),
                os::remedy_for_open("free some space, and run the same command again"));
  }
  if (!first_attempt) shown_up_to_ = start_ = ::lseek(file_.get(), 0, SEEK_END);
}

void TaskLog::close() {
  const auto status = os::file_status(path_);
  end_ = status ? status->st_size : 0;
}

std::string TaskLog::tagged_lines(const std::string& tag) {
  off_t read_up_to = shown_up_to_;
  const bool at_end = end_.has_value();
  std::string news = os::read_from(path_, read_up_to);
  if (end_)
    news.resize(std::min(news.size(), static_cast<std::size_t>(std::max<off_t>(*end_ - shown_up_to_, 0))));
  // A line longer than one reading is cut.
  const bool full = news.size() == os::kLongestReading;
  const std::size_t whole = news.rfind('\n') + 1;
  std::string_view rest =
      std::string_view(news).substr(0, (full ? whole == 0 : at_end) ? news.size() : whole);
  shown_up_to_ += static_cast<off_t>(rest.size());
  std::string lines;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    lines.append(tag).append(line).push_back('\n');
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  return lines;
}

Complaint TaskLog::complaint(const Strings& output_files) const {
  Complaint found = complaint_in(log_end(path_, os::kLongestReading, start_));
  for (const std::string& file : output_files) {
    const auto status = os::file_status(file);
    if (found.shortage == Shortage::kNone && status && S_ISREG(status->st_mode) &&
        static_cast<double>(status->st_mtime) + 2 > began_)
      found = complaint_in(log_end(file, os::kLongestReading));
  }
  return found;
}

std::string log_end(const std::string& path, off_t most, off_t start) {
  const auto status = os::file_status(path);
  if (!status || status->st_size <= start) return "";
  off_t from = std::max<off_t>(status->st_size - most, start);
  return os::read_from(path, from);
}

}  // namespace gpuseat::batch
