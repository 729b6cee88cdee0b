#include "batch/intake.h"

#include "os/files.h"

namespace gpuseat::batch {

Intake::Intake(TaskList& tasks, Journal& journal, std::string file)
    : tasks_(tasks), journal_(journal), feed_(journal.directory()), file_(std::move(file)) {
  feed_.read_into(tasks_);
  feed_.take_repeated();
  journal_.take_up_new_tasks();
}

Strings Intake::look(bool is_last) {
  Strings notes;
  if (std::string note = file_.empty() ? "" : look_at_file(is_last); !note.empty())
    notes.push_back(std::move(note));
  feed_.read_into(tasks_);
  journal_.take_up_new_tasks();
  if (const Ints repeated = feed_.take_repeated(); !repeated.empty()) {
    notes.push_back(sformat("{}{} was added before, and is not added again",
                            journal_.name_of(repeated.front()),
                            repeated.size() > 1 ? sformat(", like {} more,", repeated.size() - 1) : ""));
  }
  return notes;
}

std::string Intake::look_at_file(bool is_last) {
  const std::uint64_t stamp = InputMark::stamp_of(file_);
  // A file that is still being written is left until it has stood still from one look to the next.
  const bool stands_still = std::exchange(seen_stamp_, stamp) == stamp;
  if (stamp == stamp_ || stamp == 0 || (!stands_still && !is_last)) return "";
  try {
    const std::string text = sources::read_task_text(file_);
    const bool is_whole = is_last || text.ends_with('\n');
    if (is_whole) stamp_ = stamp;
    if (!is_whole || tasks_.extend(text)) {
      file_has_changed_ = file_has_changed_ && !is_whole;
      return "";
    }
    file_has_changed_ = true;
    return sformat("{} has been changed above its end, which only the next run takes up", quoted(file_));
  } catch (const Error& error) {
    stamp_ = stamp;
    file_has_changed_ = true;
    return sformat("the new lines are not taken up: {}", error.what());
  }
}

}  // namespace gpuseat::batch
