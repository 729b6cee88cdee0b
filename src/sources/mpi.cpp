#include "sources/mpi.h"

#include "base/lists.h"
#include "base/word_list.h"
#include "catalog/launchers.h"
#include "config/options.h"
#include "os/files.h"
#include "scheduler/job.h"

namespace gpuseat::sources {
namespace {

/// Once for each kind, with the first place where it was seen.
void warn_first(Warnings& warnings, const Warning& warning) {
  if (std::ranges::count(warnings, warning.id, &Warning::id) == 0) warnings.push_back(warning);
}

}  // namespace

Needs launcher_needs(Words command, const std::string& origin, Warnings& warnings) {
  Needs needs;
  const catalog::Launcher* launcher = nullptr;
  bool counted_program = false;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const std::string_view word = command[at];
    const std::string_view next = at + 1 < command.size() ? command[at + 1] : "";
    if (const auto* called = catalog::launcher_called(word);
        called != nullptr && !called->count_flags.empty())
      launcher = called;
    if (launcher == nullptr) continue;
    needs.starts_ranks = true;
    counted_program = counted_program && word != ":";
    const auto count = to_int(next);
    if (is_listed(launcher->count_flags, word) && count > 0 && !std::exchange(counted_program, true))
      needs.ranks = std::min(needs.ranks.value_or(0) + std::min(*count, kMostRanks), kMostRanks);
    if (is_listed(launcher->bind_flags, word) && next != "none") {
      warn_first(
          warnings,
          {"task-binds",
           sformat("{} has {}, with which MPI may bind its ranks outside the task's seat", origin, word),
           "leave it out, and write `gpuseat run --` before the program to give each rank its own cores"});
    }
  }
  return needs;
}

Strings under_launcher(const std::string& launcher, int ranks, const Strings& flags, const Strings& command) {
  Strings line = catalog::launcher_line(launcher, ranks);
  append(line, {os::own_executable(), "run"});
  append(line, flags);
  line.emplace_back("--");
  append(line, command);
  return line;
}

void keep_launchers_in_seat(Environment& env, const Strings& kept) {
  const bool in_job = scheduler::find_job(env).scheduler != scheduler::Scheduler::kNone;
  // A name without a value is removed.
  const auto set = [&](const Strings& entries, bool overrides) {
    for (const std::string& entry : entries) {
      const std::string name = entry.substr(0, entry.find('='));
      if ((!overrides && env.has(name)) || holds(kept, name)) continue;
      env.apply({{name, name == entry ? std::nullopt : std::optional(entry.substr(name.size() + 1))}});
    }
  };
  for (const catalog::Launcher& launcher : catalog::launchers()) {
    set(words(launcher.in_seat), false);
    if (!in_job) continue;
    // Schedulers, sites and `via-pbs` set these, for launches that span the job.
    Strings spanning = words(launcher.through_rsh);
    for (std::string& entry : spanning) entry.erase(entry.find('='));
    set(spanning, true);
    set(words(launcher.in_seat_of_job), true);
  }
}

}  // namespace gpuseat::sources
