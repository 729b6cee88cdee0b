#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"

namespace gpuseat::batch {

inline constexpr int kMostTasks = 10000000;

/// The tasks of a batch, in a few dozen bytes each besides their text.
class TaskList {
 public:
  /// One shell command a line. "-" is standard input.
  static TaskList from_file(const std::string& path);
  static TaskList from_text(std::string text, const std::string& source);
  /// The command once for each input.
  static TaskList from_template(Strings command, const Strings& inputs);

  [[nodiscard]] int size() const { return static_cast<int>(tasks_.size()); }
  /// The same for a task wherever it stands in the list. Equal lines differ by their turn.
  [[nodiscard]] std::uint64_t key(int task) const { return tasks_[task].key; }
  /// The task with this key, or -1.
  [[nodiscard]] int find(std::uint64_t key) const;
  /// Names the whole list.
  [[nodiscard]] std::string digest() const;

  [[nodiscard]] bool has_inputs() const { return !template_.empty(); }
  /// The line, or the input.
  [[nodiscard]] std::string_view text(int task) const {
    return std::string_view(text_).substr(tasks_[task].start, tasks_[task].size);
  }
  /// Fills in {id}, and for an input {} and {name}.
  [[nodiscard]] std::string expand(std::string_view pattern, int task, bool absolute = false) const;
  /// With `elsewhere` it can run in another directory.
  [[nodiscard]] Strings command(int task, bool elsewhere = false) const;
  /// For people.
  [[nodiscard]] std::string shown(int task) const;

 private:
  struct Task {
    std::uint64_t key;
    std::uint32_t start;
    std::uint32_t size;
  };

  void add(std::size_t start, std::size_t size, const std::string& source);
  void assign_keys();
  [[nodiscard]] std::size_t slot_of(std::uint64_t key) const;

  std::string text_;
  Strings template_;
  std::vector<Task> tasks_;
  std::vector<int> slots_;  ///< a hash table of tasks by key
};

/// The files that the patterns match, each pattern's in order. Throws if one matches nothing.
Strings matching_files(const Strings& patterns);

}  // namespace gpuseat::batch
