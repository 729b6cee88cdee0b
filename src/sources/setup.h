#pragma once

#include <filesystem>

#include "base/environment.h"
#include "base/lists.h"
#include "sources/shell_effects.h"

namespace gpuseat::sources {

/// One command of a set-up line.
struct SetUpStep {
  enum Kind { kVariables, kFunction, kDirectory, kEnvironment, kSetting, kMakeDirectory };

  Kind kind = kSetting;
  std::string text = {};
  int line = 0;
  Strings reads = {};  ///< with PWD for one that depends on the directory
  Strings writes = {};
  bool exports = false;
  std::optional<std::filesystem::path> path = {};  ///< of a `cd` that spells it out
  bool is_absolute = false;                        ///< the path of any `cd`, or of `source`
};

/// The set-up lines of a task file. Each task's shell runs those above it that still have a bearing on it, so
/// that a file with a new `export` or `cd` for each task takes time in proportion to its length.
class SetUp {
 public:
  /// The set-up of some tasks; -1 is none.
  using Mark = int;

  /// `substitutions` are the commands inside its words. `may_fail` is for one with `|| true`.
  /// False for a `cd -` whose target is not known.
  bool add(const SimpleCommand& simple, std::span<const SimpleCommand> substitutions, int line,
           const Environment& env, bool may_fail);
  void define(std::string_view function, std::string_view text, int line);
  /// For a task that stands here.
  Mark mark();
  /// All tasks above have ended, so the directories that they were to make are there.
  void pass_barrier();

  /// These two are of the last mark.
  [[nodiscard]] int size() const { return length(live_); }
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] std::vector<const SetUpStep*> steps(Mark mark) const;

 private:
  struct Link {
    int step;
    Mark before;
  };

  void push(SetUpStep step);
  bool aim(SetUpStep& step, const SimpleCommand& simple, const Environment& env);
  [[nodiscard]] bool is_absolute(std::string_view word, const Environment& env) const;
  void drop_overridden();
  void join_directories();

  std::vector<SetUpStep> steps_;
  std::vector<Link> links_;  ///< marks share what they begin with
  Ints live_;                ///< in `steps_`
  Ints marked_;              ///< the links of the last mark
  bool has_changed_ = false;
  std::map<std::string, bool, std::less<>> is_absolute_;  ///< the value of each variable that it has set
  std::optional<std::filesystem::path> way_back_;         ///< for `cd -`
};

}  // namespace gpuseat::sources
