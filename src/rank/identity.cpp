#include "rank/identity.h"

#include "base/error.h"
#include "base/word_list.h"
#include "scheduler/backend.h"

namespace gpuseat::rank {
namespace {

using catalog::LocalPlace;
using Launchers = std::vector<const Launcher*>;

constexpr const char* kPassBoth = "unset the stale variables, or pass --local-rank and --local-size";

std::string shown(const Environment& env, std::string_view name) {
  return sformat("{}={}", name, quoted(env.get(name)));
}

std::string size_variable(const Environment& env, const Launcher& launcher) {
  const Strings set =
      filtered(words(launcher.local_size), [&](const std::string& name) { return env.has(name); });
  return set.empty() ? "" : set.front();
}

std::optional<int> number_in(const Environment& env, std::string_view name, int least, int most) {
  if (name.empty() || !env.has(name)) return std::nullopt;
  const auto number = env.number(name);
  if (number < least || number > most) {
    throw Error(sformat("{} is not a number from {} to {}", shown(env, name), least, most), kPassBoth);
  }
  return number;
}

LocalPlace place_under(const Launcher& launcher, const Surroundings& around, const Job& job) {
  LocalPlace place{number_in(around.env, launcher.local_rank, 0, kMostRanks - 1),
                   number_in(around.env, size_variable(around.env, launcher), 1, kMostRanks)};
  if (launcher.derive == nullptr) return place;
  const LocalPlace derived = launcher.derive(around, job);
  if (!place.rank) place.rank = derived.rank;
  if (!place.size && derived.size <= kMostRanks) place.size = derived.size;
  return place;
}

/// The launchers whose variables are here. One that gives only a global rank counts when there is no other.
Launchers present(const Environment& env) {
  Launchers found;
  for (const Launcher& launcher : catalog::launchers()) {
    const bool last_resort = launcher.daemons.empty();
    if (launcher.shows_in(env) && (found.empty() || !last_resort)) found.push_back(&launcher);
  }
  return found;
}

/// Those of them that started a rank, as opposed to a shell.
Launchers starters(const Surroundings& around) {
  return filtered(present(around.env), [&](const Launcher* launcher) {
    return !launcher->has(Launcher::kSchedulerTasks) ||
           !scheduler::backend(Scheduler::kSlurm).in_shell(around);
  });
}

bool inherited_from(const Ancestor& ancestor, const Launcher& launcher, const Environment& env) {
  return ancestor.env && launcher.shows_in(*ancestor.env) &&
         ancestor.env->find(launcher.sign) == env.find(launcher.sign) &&
         ancestor.env->find(launcher.launch_id) == env.find(launcher.launch_id);
}

/// Whose variables were added last on the way down to this process. More than one if a single step added
/// them.
Launchers added_last(const Launchers& candidates, const Surroundings& around) {
  for (int depth = 0; const Ancestor* ancestor = around.ancestor(depth); ++depth) {
    const Launchers added = filtered(candidates, [&](const Launcher* launcher) {
      return !inherited_from(*ancestor, *launcher, around.env);
    });
    const Launchers named = filtered(
        added, [&](const Launcher* launcher) { return is_listed(launcher->daemons, ancestor->name); });
    if (!added.empty()) return named.empty() ? added : named;
  }
  return candidates;
}

/// MPI launchers and torchrun run inside the launchers that schedulers have, which derive part of the place.
bool is_mpi_launcher(const Launcher& launcher) {
  return launcher.derive == nullptr && !launcher.has(Launcher::kRanksPickGpu);
}

void refuse_contradictions(const Launchers& rivals, const Environment& env) {
  const Launcher& first = *rivals.front();
  for (const Launcher* other : rivals) {
    if (!is_mpi_launcher(first) || !is_mpi_launcher(*other)) continue;
    const std::string size = size_variable(env, first);
    const std::string other_size = size_variable(env, *other);
    const bool sizes_differ = !size.empty() && !other_size.empty() && env.get(size) != env.get(other_size);
    if (!sizes_differ && env.get(first.sign) == env.get(other->sign)) continue;
    throw Error(sformat("the variables of {} and {} contradict each other: {} {}, but {} {}", first.name,
                        other->name, shown(env, first.sign), shown(env, size.empty() ? first.sign : size),
                        shown(env, other->sign), shown(env, other_size.empty() ? other->sign : other_size)),
                kPassBoth);
  }
}

std::string mark_of(const Environment& env) {
  Strings values;
  for (const Launcher* launcher : present(env)) {
    values.push_back(
        sformat("{}={}/{}", launcher->sign, env.get(launcher->sign), env.get(launcher->launch_id)));
  }
  return digest(join(values, " "));
}

Error missing_size(const Launcher* launcher, const LocalPlace& place, const Environment& env) {
  if (launcher == nullptr)
    return {"--local-rank is given without the number of ranks on this node", "pass --local-size too"};
  const bool can_settle_rank = place.rank || launcher->derive != nullptr;
  return {sformat("{} ({}) does not say {}", launcher->name, shown(env, launcher->sign),
                  can_settle_rank ? "how many ranks are on this node" : "where this rank stands on its node"),
          can_settle_rank ? "pass --local-size" : "pass --local-rank and --local-size"};
}

Error rank_past_size(const Identity& who, const Environment& env, const RankOptions& options) {
  std::string rank = "--local-rank";
  std::string size = "--local-size";
  if (who.launcher != nullptr && !options.local_rank) rank = who.launcher->sign;
  if (who.launcher != nullptr && !options.local_size) {
    size = size_variable(env, *who.launcher);
    if (size.empty()) size = who.launcher->layout;
  }
  return {sformat("{} makes this local rank {}, but {} gives this node {}", rank, who.rank.value_or(0), size,
                  counted(who.size, "rank")),
          kPassBoth};
}

}  // namespace

Identity identify(const Surroundings& around, const Job& job, const RankOptions& options) {
  Identity who;
  who.mark = mark_of(around.env);
  who.inside_seat = around.env.get(kSeatLaunchVariable) == who.mark;
  Launchers candidates = who.inside_seat ? Launchers() : starters(around);
  if (candidates.empty() && !options.local_rank && !options.local_size) return who;

  const bool told_both = options.local_rank && options.local_size;
  if (candidates.size() > 1) candidates = added_last(candidates, around);
  LocalPlace place;
  if (!candidates.empty()) who.launcher = candidates.front();
  if (!candidates.empty() && !told_both) {
    refuse_contradictions(candidates, around.env);
    place = place_under(*who.launcher, around, job);
  }
  if (options.local_size && place.size != options.local_size && !candidates.empty() &&
      who.launcher->local_rank.empty()) {
    place.rank.reset();  // it was derived from a layout that the user has just corrected
  }
  if (options.local_rank) place.rank = options.local_rank;
  if (options.local_size) place.size = options.local_size;
  if (!place.size) throw missing_size(who.launcher, place, around.env);
  who.size = *place.size;
  who.rank = who.size == 1 ? place.rank.value_or(0) : place.rank;
  if (who.rank >= who.size) throw rank_past_size(who, around.env, options);
  return who;
}

void leave_launch(Environment& env) {
  // Settings of the user's or the site's, which a task's own launcher needs as well.
  constexpr std::string_view kSettings =
      "PMIX_MCA_gds PMIX_MCA_psec PMIX_MCA_ptl* PMIX_INSTALL_PREFIX PMIX_PREFIX OMPI_MCA_orte_base_help_*";
  Strings lists;
  for (const Launcher& launcher : catalog::launchers()) {
    // RANK alone may be any program's.
    const bool has_world =
        !launcher.has(Launcher::kRanksPickGpu) && env.has(launcher.world.substr(0, launcher.world.find(' ')));
    if (!env.has(launcher.sign) && !has_world) continue;
    for (const std::string_view list : {launcher.sign, launcher.local_size, launcher.world, launcher.others})
      lists.emplace_back(list);
  }
  const std::string names = join(lists, " ");
  EnvironmentChanges changes;
  for (const std::string& entry : lists.empty() ? Strings() : env.entries()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (is_listed(names, name) && !is_listed(kSettings, name)) changes[name] = std::nullopt;
  }
  // Outside a step this list counts, and it is the first node's.
  if (changes.contains("SLURM_STEP_ID") && !find_job(env).step.empty())
    changes["SLURM_JOB_GPUS"] = env.find("SLURM_STEP_GPUS");
  env.apply(changes);
  if (env.has(kSeatLaunchVariable)) env.set(kSeatLaunchVariable, mark_of(env));
}

bool is_launched(const Environment& env) { return !present(env).empty(); }

World find_world(const Identity& who, const Environment& env) {
  if (who.launcher == nullptr) return {};
  const Strings names = words(who.launcher->world);
  const std::string id = env.get(who.launcher->launch_id);
  const Job job = find_job(env);
  const std::string restarts = env.get(scheduler::backend(job.scheduler).facts().restarts_variable);
  World world{
      {}, {}, id.empty() ? "" : digest(job.name() + " " + id + (restarts.empty() ? "" : " " + restarts))};
  if (!names.empty()) world.rank = env.number(names[0]);
  if (names.size() > 1) world.size = env.number(names[1]);
  return world;
}

const Ancestor* launcher_process(const Surroundings& around, const Launcher& launcher) {
  for (int depth = 0; const Ancestor* ancestor = around.ancestor(depth); ++depth) {
    if (!inherited_from(*ancestor, launcher, around.env)) return ancestor;
  }
  return nullptr;
}

std::optional<LaunchTag> launch_tag(const Surroundings& around) {
  Launchers candidates = starters(around);
  if (candidates.empty()) return std::nullopt;
  if (candidates.size() > 1) candidates = added_last(candidates, around);
  const Launcher& launcher = *candidates.front();
  const Ancestor* parent = launcher_process(around, launcher);
  const os::ProcessId process = parent == nullptr ? os::ProcessId() : parent->id;
  return LaunchTag{digest(sformat("{} {} {} {} {}", around.host, find_job(around.env).name(),
                                  around.env.get(launcher.launch_id), process.pid, process.started)),
                   digest(around.env.get(launcher.sign))};
}

}  // namespace gpuseat::rank
