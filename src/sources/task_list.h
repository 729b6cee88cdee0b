#pragma once

#include "sources/campaign.h"
#include "sources/task_file.h"

namespace gpuseat::sources {

/// What all tasks of a list have in common.
struct TaskStyle {
  std::string workdir = {};
  Needs needs = {};
  std::string shell = {};  ///< if the user chose one
  std::string usual_shell = "/bin/sh";
  Environment env = {};  ///< that each will have
  bool may_share_files = false;
};

/// The tasks of a batch, in a few dozen bytes each besides their text. A task goes by its place in the list;
/// the id that users see is the journal's.
class TaskList {
 public:
  /// "-" is standard input.
  static TaskList from_file(const std::string& path, const TaskStyle& style = {});
  static TaskList from_text(std::string_view text, const std::string& source, const TaskStyle& style = {});
  static TaskList from_template(Strings command, std::vector<Axis> axes, const TaskStyle& style = {});

  [[nodiscard]] int size() const { return length(keys_); }
  /// The same for a task wherever it stands in the list. Equal tasks differ by their turn.
  [[nodiscard]] std::uint64_t key(int task) const { return keys_[task]; }
  /// The task with this key, or -1.
  [[nodiscard]] int find(std::uint64_t key) const { return slots_[slot_of(key)]; }
  /// The same for a key that release 0.1.0 wrote.
  [[nodiscard]] int find_former(std::uint64_t key) const;
  /// Of a file's text, or of a campaign's command.
  [[nodiscard]] const std::string& digest() const { return digest_; }

  [[nodiscard]] const Campaign& campaign() const { return campaign_; }
  [[nodiscard]] const std::vector<Barrier>& barriers() const { return file_.barriers; }
  [[nodiscard]] const Warnings& warnings() const { return is_file() ? file_.warnings : campaign_.warnings(); }
  [[nodiscard]] const TaskFile& file() const { return file_; }

  [[nodiscard]] bool has_needs() const { return has_needs_; }
  [[nodiscard]] Needs needs(int task) const;
  /// For the task's directory, if it has one. That of a line has all that its shell reads.
  [[nodiscard]] Strings command(int task, int id) const;
  /// The same as it is started, with what must not be seen put into `env`.
  [[nodiscard]] Strings private_command(int task, int id, Environment& env) const;
  /// Those that a line sends its output to.
  [[nodiscard]] Strings output_files(int task) const;
  /// For people.
  [[nodiscard]] std::string shown(int task, int id) const;

 private:
  TaskList(Campaign campaign, TaskStyle style) : campaign_(std::move(campaign)), style_(std::move(style)) {}

  [[nodiscard]] bool is_file() const { return campaign_.words().empty(); }
  [[nodiscard]] std::string_view line(int task) const {
    return std::string_view(file_.commands).substr(file_.tasks[task].start, file_.tasks[task].size);
  }
  [[nodiscard]] const TaskFile::Context& context(int task) const {
    return file_.contexts[file_.tasks[task].context];
  }
  void assign_keys(int count, const std::function<std::uint64_t(int)>& hash);
  [[nodiscard]] std::size_t slot_of(std::uint64_t key) const;

  Campaign campaign_;
  TaskStyle style_;
  TaskFile file_;
  std::string path_;
  std::string digest_;
  bool has_needs_ = style_.needs != Needs() || campaign_.has_needs();
  std::vector<std::uint64_t> keys_;
  Ints slots_;                                              ///< a hash table of tasks by key
  std::vector<std::pair<std::uint64_t, int>> former_keys_;  ///< in order
};

}  // namespace gpuseat::sources
