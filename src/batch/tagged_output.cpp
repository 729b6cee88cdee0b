#include "batch/tagged_output.h"

#include "base/text.h"

namespace gpuseat::batch {

void TaggedOutput::add_ended(int id, TaskLog log) {
  log.close();
  ended_.emplace_back(id, std::move(log));
}

bool TaggedOutput::show_some(int id, TaskLog& log) const {
  const std::string lines = log.tagged_lines(sformat("[{}] ", id));
  if (!lines.empty()) console_.output(lines);
  return !lines.empty();
}

bool TaggedOutput::show(const Running& running, const std::function<bool()>& has_time) {
  bool taken = console_.flush();
  for (; taken && !ended_.empty() && has_time(); taken = console_.flush()) {
    if (!show_some(ended_.front().first, ended_.front().second)) ended_.pop_front();
  }
  for (auto task = running.begin(); taken && ended_.empty() && task != running.end(); ++task) {
    if (show_some(task->first, *task->second)) taken = console_.flush();
  }
  return taken;
}

}  // namespace gpuseat::batch
