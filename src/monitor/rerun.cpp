#include "monitor/rerun.h"

#include <unistd.h>

#include "base/word_list.h"
#include "catalog/launchers.h"
#include "os/process.h"

namespace gpuseat::monitor {
namespace {

/// A launcher may start its ranks through a daemon of its own.
constexpr int kMostLevels = 3;
constexpr std::size_t kLongestLaunch = 65536;

std::string name_of(const std::string& flag) { return flag.substr(0, flag.find_first_of(" =")); }

/// A recording of a whole node does not know it.
std::string program_of(const Heading& heading) {
  return heading.command.empty() || !heading.is_command_whole ? "PROGRAM" : heading.command;
}

bool sets_a_variable(const std::string& word) {
  return holds<std::string>({"-env", "-genv", "--env"}, word) ||
         std::ranges::count(word, '=') > (word.starts_with('-') ? 1 : 0);
}

std::string line_of(const Strings& parts) {
  return join(filtered(parts, [](const std::string& part) { return !part.empty(); }), " ");
}

}  // namespace

std::string launcher_words(const launch::Launch& launch) {
  if (launch.who.launcher == nullptr) return "";
  auto ancestor = os::process_status(::getppid());
  for (int step = 0; step < kMostLevels && ancestor;
       ++step, ancestor = os::process_status(ancestor->parent)) {
    const Strings command = os::process_command(ancestor->id.pid, kLongestLaunch);
    // A colon joins several programs, of which a recording knows only one.
    if (holds<std::string>(command, ":")) return "";
    Strings before;
    for (int at = 1; at + 1 < length(command) && before.empty(); ++at) {
      if ((command[at] == "gpuseat" || command[at].ends_with("/gpuseat")) && command[at + 1] == "run")
        before = {command.begin(), command.begin() + at};
    }
    if (before.empty()) continue;
    // A launcher's own ways to set a variable, such as -x NAME=VALUE, may hold a secret too.
    if (std::ranges::none_of(before, sets_a_variable)) return shell_line(before);
    break;
  }
  const auto ranks = rank::find_world(launch.who, launch.env).size;
  const std::string_view starter = launch.who.launcher->starter;
  return starter.empty() || !ranks ? "" : sformat("{} -n {}", starter, *ranks);
}

bool may_have_flag(const Heading& heading, const Strings& names) {
  return !heading.flags || std::ranges::any_of(*heading.flags, [&](const std::string& flag) {
    return holds(names, name_of(flag));
  });
}

std::string rerun_line(const Summary& summary, const Strings& added, Strings dropped) {
  const Heading& heading = summary.heading;
  for (const std::string& flag : added) dropped.push_back(name_of(flag));
  const int ranks = length(summary.nodes.front().seats);
  const Strings typed = heading.flags.value_or(
      heading.kind == "run" && ranks > 1 ? Strings{sformat("-n {}", ranks)} : Strings());
  Strings flags = filtered(typed, [&](const std::string& flag) { return !holds(dropped, name_of(flag)); });
  append(flags, added);
  if (heading.kind == "batch") return line_of({"gpuseat batch", join(flags, " "), program_of(heading)});
  const bool by_srun = heading.kind == "node" && heading.job.starts_with("slurm-");
  const std::string launcher = !heading.launcher.empty() || heading.kind == "run" ? heading.launcher
                               : by_srun                                          ? "srun"
                                                                                  : "LAUNCHER";
  return line_of({launcher, "gpuseat run", join(flags, " "), "--", program_of(heading)});
}

std::string tune_line(const Heading& heading) {
  // The others are what it searches, or belong to one launch.
  const Strings kept = words(
      "--gpus --exclude-gpus --vendor --gpus-per-rank --cpus --exclude-cpus --cores-per-rank --cores --mem "
      "--nic "
      "--visible --gpu-ids --env --keep-env --program --mem-limit --topology --runtime-dir --config --site");
  const Strings flags = filtered(heading.flags.value_or(Strings()),
                                 [&](const std::string& flag) { return holds(kept, name_of(flag)); });
  const std::string starter = heading.launcher.substr(0, heading.launcher.find(' '));
  // Others may not take the -n that tune adds.
  const catalog::Launcher* called = catalog::launcher_called(starter);
  const bool names_starter = heading.kind == "rank" && starter != "mpirun" && called != nullptr &&
                             is_listed(called->valued_flags, "-n");
  return line_of({"gpuseat tune", heading.kind == "rank" ? "--mpi" : "",
                  names_starter ? "--launcher " + starter : "", join(flags, " "), "--", program_of(heading)});
}

}  // namespace gpuseat::monitor
