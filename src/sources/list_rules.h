#pragma once

#include <set>

#include "base/environment.h"
#include "base/error.h"
#include "sources/shell_effects.h"

namespace gpuseat::sources {

/// A task file is a list: each task has a shell of its own, and they run at the same time. These rules find
/// the lines that would mean something else to a shell that read the whole file. They are given the lines in
/// order, and throw an Error whose cause is to follow "line 3 of FILE ".
class ListRules {
 public:
  /// `env` has the variables that each task will have.
  explicit ListRules(const Environment& env) : env_(env) {}

  void check_setup(const ShellCommand& command, bool is_script);
  /// With `has_launcher`, each rank gets variables that are not known here.
  void check_task(const ShellCommand& command, int line, bool is_last, bool has_launcher);
  void pass_barrier();

 private:
  using Simples = std::vector<SimpleCommand>;
  using Names = std::set<std::string, std::less<>>;

  /// A task's line that would leave the shell in another directory or environment.
  struct Leak {
    int line = 0;
    std::string text;
  };

  void learn_functions(const ShellCommand& command);
  [[nodiscard]] Simples with_functions(const Simples& simples) const;
  /// Returns the variables that they set.
  [[nodiscard]] Names check_variables(const Simples& simples, bool may_have_any) const;
  void check_use(const SimpleCommand& simple, const Parameter& parameter, const Names& own,
                 bool may_be_set) const;
  [[nodiscard]] bool reaches_programs(const SimpleCommand& simple) const;
  void check_changes(const Simples& simples, int line);

  const Environment& env_;
  std::map<std::string, Simples, std::less<>> functions_;
  Names set_;
  Names exported_;
  std::map<std::string, int, std::less<>> set_by_tasks_;  ///< with the line
  bool has_environment_ = false;                          ///< a line that may have set any variable
  std::optional<Leak> idle_leak_;                         ///< of a line that does nothing else
  std::optional<Leak> first_leak_;
  int leaks_ = 0;
  bool leak_is_behind_barrier_ = false;
};

/// Throws in the same way if these words would take a task off the GPUs that it is given.
void check_stays_in_seat(Words assignments, Words words);

}  // namespace gpuseat::sources
