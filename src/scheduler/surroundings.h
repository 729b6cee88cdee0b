#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/environment.h"
#include "base/id_set.h"
#include "os/process.h"
#include "os/runtime_directory.h"

namespace gpuseat::scheduler {

struct Ancestor {
  os::ProcessId id;
  std::string name;
  std::optional<Environment> env;  ///< absent for another user's process
  std::optional<IdSet> affinity;
};

enum class DeviceAccess { kUnknown, kOpens, kRefuses };

/// Takes what is needed, as one line, from the output of a scheduler's command.
using AnswerReader = std::function<std::string(const std::string& output)>;

/// All that a rank can learn about itself. The functions put off reads that most starts never need.
struct Surroundings {
  Environment env;
  std::string host;
  std::optional<IdSet>
      affinity;  ///< absent, like the cpuset, when a file stands for the node and nothing starts
  std::optional<IdSet> cpuset;
  /// 0 is the parent. Null past the last one.
  std::function<const Ancestor*(int depth)> ancestor = [](int) { return nullptr; };
  std::function<DeviceAccess(const std::string& path)> device = [](const std::string&) {
    return DeviceAccess::kUnknown;
  };
  std::function<std::optional<std::string>(const std::string& path)> read_file = [](const std::string&) {
    return std::nullopt;
  };
  std::function<bool()> has_terminal = [] { return false; };
  /// Runs a scheduler's command, which costs a call to its controller. Empty if that fails.
  std::function<std::string(const Strings& command, const AnswerReader& read)> ask =
      [](const Strings&, const AnswerReader&) { return ""; };
};

/// This process's variables, ancestors and files, without its affinity and cgroups.
Surroundings look_around(const Environment& env);
/// Adds this process's affinity and cgroups.
void add_confinement(Surroundings& around);
/// Lets `ask` reach the scheduler. With `shared`, only the node's first rank asks, and the others read its
/// answer.
void allow_questions(Surroundings& around, const std::optional<os::RuntimeDirectory>& shared = {});

}  // namespace gpuseat::scheduler
