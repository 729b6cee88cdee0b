#include "cli/via_pbs.h"

#include <unistd.h>

#include "base/pattern.h"
#include "base/word_list.h"
#include "catalog/launchers.h"
#include "cli/command.h"
#include "config/options.h"
#include "os/files.h"
#include "os/runtime_directory.h"
#include "os/spawn.h"
#include "scheduler/pbs.h"
#include "scheduler/pbs_tasks.h"

namespace gpuseat::cli {
namespace {

std::string link_as_rsh(const Invocation& call) {
  const os::RuntimeDirectory runtime(
      os::absolute_path(call.settings.text("runtime-dir", config::kDefaultRuntimeParent)));
  runtime.open();
  const std::string program = os::own_executable();
  std::string link = runtime.file(sformat("{}{}", kRshName, digest(program)));
  if (::symlink(program.c_str(), link.c_str()) == 0 || errno == EEXIST) return link;
  throw Error(sformat("{} cannot be made: {}", quoted(link), errno_text(errno)),
              "choose another --runtime-dir");
}

int launch_via_pbs(const Invocation& call) {
  const Strings& line = call.operands;
  if (line.empty())
    throw Error("no launcher is named", "write it as in `gpuseat via-pbs mpirun -n 8 gpuseat run -- ./app`");
  if (!call.env.has("PBS_NODEFILE"))
    throw Error("this is not the script of a PBS job", "leave out `gpuseat via-pbs`");
  if (without_directory(line.front()) == "pbsdsh") return scheduler::run_pbsdsh(line, call.env);

  Environment env = call.env;
  const std::map<std::string, std::string> values{{"hosts", env.get("PBS_NODEFILE")},
                                                  {"rsh", link_as_rsh(call)}};
  for (const catalog::Launcher& launcher : catalog::launchers()) {
    for (const std::string& entry : words(launcher.through_rsh)) {
      const std::string name = entry.substr(0, entry.find('='));
      if (!env.has(name)) env.set(name, filled_in(entry.substr(name.size() + 1), values));
    }
  }
  const int code = os::execute(line, env);
  throw Error(sformat("{} cannot be started: {}", quoted(line.front()), errno_text(code)),
              "load your MPI's module in the job", code == ENOENT ? kStatusNotFound : kStatusNotExecutable);
}

}  // namespace

const Command& via_pbs_command() {
  static const Command command{
      .name = scheduler::kViaPbs,
      .summary = "Have mpirun or pbsdsh reach the nodes of a PBS job, with its variables",
      .usage = "gpuseat via-pbs LAUNCHER [ARGUMENTS]",
      .takes_program = true,
      .run = launch_via_pbs,
      .seating = "runtime-dir"};
  return command;
}

}  // namespace gpuseat::cli
