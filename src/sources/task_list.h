#pragma once

#include <unordered_map>

#include "sources/added_task.h"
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

/// "-" is standard input.
std::string read_task_text(const std::string& path);

/// The tasks of a batch, in a few dozen bytes each besides their text. A task goes by its place in the list,
/// which only ever grows; the id that users see is the journal's.
class TaskList {
 public:
  static TaskList from_file(const std::string& path, std::string_view text, const TaskStyle& style = {});
  static TaskList from_text(std::string_view text, const std::string& source, const TaskStyle& style = {});
  static TaskList from_template(Strings command, std::vector<Axis> axes, const TaskStyle& style = {});
  /// Empty, until the script adds to it.
  static TaskList of_script(const TaskStyle& style);

  /// Returns its place, which is an earlier task's if that has the same hash and turn.
  int add(AddedTask task, std::uint64_t hash, int turn);
  void add_barrier() { barriers_.push_back({size(), false}); }
  /// With the file's text as it is now. False unless it has only gained lines at its end. Throws if those are
  /// refused.
  bool extend(std::string_view text);

  [[nodiscard]] int size() const { return length(keys_); }
  /// The same for a task wherever it stands in the list. Equal tasks differ by their turn.
  [[nodiscard]] std::uint64_t key(int task) const { return keys_[task]; }
  /// The task with this key, or -1.
  [[nodiscard]] int find(std::uint64_t key) const;
  /// For one that release 0.1.0 wrote, which took each line as it stood.
  [[nodiscard]] std::uint64_t present_key(std::uint64_t former) const;
  /// Of a file's text, or of a campaign's command.
  [[nodiscard]] const std::string& digest() const { return digest_; }

  [[nodiscard]] bool is_script() const { return is_script_; }
  [[nodiscard]] const Campaign& campaign() const { return campaign_; }
  [[nodiscard]] const TaskFile& file() const { return file_; }
  [[nodiscard]] const std::vector<Barrier>& barriers() const { return barriers_; }
  [[nodiscard]] const Warnings& warnings() const { return is_file() ? file_.warnings : campaign_.warnings(); }

  /// Null unless `gpuseat add` handed it over.
  [[nodiscard]] const AddedTask* added(int task) const;
  [[nodiscard]] bool is_independent(int task) const {
    return added(task) != nullptr && added(task)->is_independent;
  }
  [[nodiscard]] bool has_needs() const { return has_needs_; }
  [[nodiscard]] Needs needs(int task) const;
  /// Empty for the current one.
  [[nodiscard]] std::string directory(int task, int id) const;
  /// For the task's directory, if it has one. That of a line has all that its shell reads.
  [[nodiscard]] Strings command(int task, int id) const;
  /// The same as it is started, with what must not be seen put into `env`.
  [[nodiscard]] Strings private_command(int task, int id, Environment& env) const;
  /// Those that a line sends its output to.
  [[nodiscard]] Strings output_files(int task) const;
  /// For people.
  [[nodiscard]] std::string shown(int task, int id) const;

 private:
  /// A task that came after the first ones.
  struct Later {
    std::optional<AddedTask> added;
    int in_file = 0;  ///< otherwise
  };

  TaskList(Campaign campaign, TaskStyle style) : campaign_(std::move(campaign)), style_(std::move(style)) {}

  [[nodiscard]] bool is_file() const { return campaign_.words().empty(); }
  [[nodiscard]] const TaskFile::Task& in_file(int task) const {
    return file_.tasks[task < length(first_keys_) ? task : later_[task - first_keys_.size()].in_file];
  }
  [[nodiscard]] std::string_view line(int task) const { return file_.text_of(in_file(task)); }
  [[nodiscard]] const TaskFile::Context& context(int task) const {
    return file_.contexts[in_file(task).context];
  }
  void assign_keys(int count, const std::function<std::uint64_t(int)>& hash);
  void add_later(Later task, std::uint64_t key);
  void take_file(TaskFile file, std::string_view text);

  Campaign campaign_;
  TaskStyle style_;
  TaskFile file_;
  std::string source_;
  std::string path_;
  std::string digest_;
  std::size_t text_size_ = 0;
  bool is_script_ = false;
  bool has_needs_ = style_.needs != Needs() || campaign_.has_needs();
  std::vector<Barrier> barriers_;
  std::vector<std::uint64_t> keys_;
  std::vector<std::pair<std::uint64_t, int>> first_keys_;  ///< in order, with their tasks
  std::vector<Later> later_;
  std::unordered_map<std::uint64_t, int> later_keys_;
  mutable std::unordered_map<std::uint64_t, std::uint64_t> present_keys_;
};

}  // namespace gpuseat::sources
