#include "exec/on_end.h"

#include <unistd.h>

#include "os/signals.h"
#include "os/spawn.h"

namespace gpuseat::exec {
namespace {

constexpr double kLongestOnEndSeconds = 600;
constexpr std::size_t kLongestOutcome = 4096;
/// The command travels in a variable, out of `ps`'s sight: it may hold a chat's secret address.
constexpr const char* kOnEndVariable = "GPUSEAT_END_SCRIPT";

}  // namespace

void check_on_end(const std::string& command, const Environment& env) {
  const os::Finished shell = os::run_helper({{"/bin/sh", "-n"}, env, command}, os::Deadline::never());
  if (shell.status != 0)
    throw Error(sformat("--on-end is no command for sh: {}", trim(shell.output)),
                "mend it, or put it in a script");
}

std::string run_on_end(const std::string& command, Environment env,
                       const std::map<std::string, std::string>& outcome) {
  for (const auto& [key, value] : outcome) env.set("GPUSEAT_END_" + key, value.substr(0, kLongestOutcome));
  env.set(kOnEndVariable, command);
  const os::Finished shell = os::run_helper({{"/bin/sh", "-c", sformat("eval \"${}\"", kOnEndVariable)}, env},
                                            os::Deadline::after(kLongestOnEndSeconds));
  os::write_stream(STDERR_FILENO, shell.output, os::Milliseconds(1000), os::termination_is_pending);
  if (shell.status == 0) return "";
  return sformat("the --on-end command {}; try it in a shell",
                 shell.status ? sformat("ended with status {}", *shell.status)
                              : "was killed after " + duration_text(kLongestOnEndSeconds));
}

}  // namespace gpuseat::exec
