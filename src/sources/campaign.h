#pragma once

#include "base/pattern.h"
#include "sources/needs.h"
#include "sources/parameters.h"

namespace gpuseat::sources {

/// One command with placeholders, and the values to run it with. Its tasks are numbered, not stored: the last
/// axis changes fastest. Without axes it only fills in the directories of a file's tasks.
class Campaign {
 public:
  /// Throws for a placeholder that nothing fills, a name that is given twice, or a bad need.
  Campaign(Strings command, const std::string& workdir, std::vector<Axis> axes);

  /// Throws if two inputs would have the same {name} or {base} in an argument that nothing else tells apart.
  void check_names() const;

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Strings& words() const { return words_; }
  [[nodiscard]] const Warnings& warnings() const { return warnings_; }
  [[nodiscard]] bool has_inputs() const { return !axes_.empty() && axes_[0].kind == Axis::kInputs; }
  [[nodiscard]] bool has_needs() const { return has_needs_; }
  /// Of the grids and the table's columns.
  [[nodiscard]] Strings parameter_names() const;
  /// Whether two tasks could get one directory though the pattern seems to tell them apart.
  [[nodiscard]] bool directories_may_meet() const { return workdir_.varies() && !workdir_.uses(kId); }

  /// What makes the task this one, whatever is added, removed or moved around it.
  void identity(int task, std::string& text) const;
  [[nodiscard]] const std::string& input(int task) const { return cell(task, {0, 0}); }
  /// The input as a program gets it.
  [[nodiscard]] std::string input_argument(int task, bool elsewhere) const;
  [[nodiscard]] Strings parameters(int task) const;
  [[nodiscard]] Needs needs(int task) const;
  /// With `elsewhere` it can run in another directory.
  [[nodiscard]] Strings command(int task, int id, bool elsewhere) const;
  [[nodiscard]] std::string directory(int task, int id) const;

 private:
  enum BuiltIn { kId, kInput, kName, kBase, kFirstColumn };

  struct Column {
    int axis = 0;
    int index = 0;
    bool used = false;
  };

  [[nodiscard]] const std::string& name_of(const Column& column) const {
    return axes_[column.axis].names[column.index];
  }
  [[nodiscard]] int row(int task, int axis) const { return task / strides_[axis] % axes_[axis].rows(); }
  [[nodiscard]] const std::string& cell(int task, const Column& column) const {
    return axes_[column.axis].cell(row(task, column.axis), column.index);
  }
  [[nodiscard]] std::string value(int field, int task, int id, bool elsewhere) const;
  void lay_out();
  int look_up(const std::string& name);
  void read_needs();
  void choose_identity();

  Strings words_;
  std::vector<Axis> axes_;
  Ints strides_;
  int size_ = 1;
  std::vector<Column> columns_;
  std::vector<Pattern> command_;
  Pattern workdir_;
  std::string identity_start_;
  std::vector<Column> identity_;
  Needs launched_;
  std::vector<std::vector<Needs>> row_needs_;  ///< by axis; empty where it states none
  bool has_needs_ = false;
  Warnings warnings_;
};

}  // namespace gpuseat::sources
