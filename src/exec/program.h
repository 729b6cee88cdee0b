#pragma once

#include <functional>
#include <string>

#include "base/environment.h"
#include "base/error.h"
#include "os/binding.h"

namespace gpuseat::exec {

/// A program to start, and where.
struct Program {
  Strings command;
  Environment env;
  os::Binding binding = {};
  std::string directory = {};  ///< empty for the current one

  // For a supervisor only.
  int input = -1;       ///< -1 for /dev/null
  int output = -1;      ///< for both its output and its errors; -1 for the supervisor's own
  int claim = -1;       ///< a descriptor that stays open for as long as the program's tree runs
  int errors = -1;      ///< if they are not to go with its output
  int warn_signal = 0;  ///< for Step::kWarn, which is left out without one
};

/// Takes a seat and execs. All is allocated beforehand, so that a child of vfork may call it.
class ProgramStart {
 public:
  explicit ProgramStart(const Program& program);
  ProgramStart(const ProgramStart&) = delete;
  ProgramStart& operator=(const ProgramStart&) = delete;
  ~ProgramStart() = default;

  /// False if it cannot.
  [[nodiscard]] bool take_seat();
  /// Returns only if it cannot.
  void execute();

  /// Why one of those failed, with status 126 or 127 where a shell would give those.
  [[nodiscard]] std::optional<Error> failure() const;
  /// The errno with which the kernel turned down the preference for near memory, or 0.
  [[nodiscard]] int preference_refused() const { return bound_.preference_refused; }

 private:
  const Program& program_;
  Strings arguments_;
  Strings entries_;
  std::vector<char*> argument_list_;
  std::vector<char*> entry_list_;
  std::string path_;
  os::BindResult bound_;
  int directory_refused_ = 0;
  int program_refused_ = 0;
};

/// Replaces this process with the program, or throws.
[[noreturn]] void become(const Program& program, const std::function<void(int)>& on_preference_refused);

}  // namespace gpuseat::exec
