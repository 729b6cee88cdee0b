#include "scheduler/job.h"

#include "scheduler/backend.h"
#include "scheduler/time_left.h"

namespace gpuseat::scheduler {

std::string Job::name() const {
  return scheduler == Scheduler::kNone ? "" : sformat("{}-{}", backend(scheduler).facts().name, id);
}

Job find_job(const Environment& env) {
  // Flux runs inside the others' jobs, and some sites imitate PBS's variables under Slurm.
  for (const Scheduler scheduler : kSchedulers) {
    if (auto job = backend(scheduler).job_in(env)) return std::move(*job);
  }
  return {};
}

std::string find_queue(const Environment& env) {
  return env.get(backend(find_job(env).scheduler).facts().queue_variable);
}

std::optional<double> seconds_left(const Environment& env) {
  const Job job = find_job(env);
  return backend(job.scheduler).seconds_left(env, job);
}

int Backend::node_count(const Surroundings& around) const {
  const Strings slots = slot_hosts(around);
  return slots.empty() ? 0 : length(distinct_hosts(slots));
}

int nodes_of_script(const Environment& env) {
  const Job job = find_job(env);
  if (job.scheduler == Scheduler::kNone) return 0;
  const Surroundings around = look_around(env);
  const Backend& scheduler = backend(job.scheduler);
  return job.step.empty() || scheduler.in_shell(around) ? scheduler.node_count(around) : 0;
}

bool same_host(std::string_view one, std::string_view other) {
  return lower(one.substr(0, one.find('.'))) == lower(other.substr(0, other.find('.')));
}

const Ancestor* job_leader(const Surroundings& around, const Job& job) {
  const Ancestor* leader = nullptr;
  for (int depth = 0; const Ancestor* ancestor = around.ancestor(depth); ++depth) {
    if (!ancestor->env || find_job(*ancestor->env).name() != job.name()) break;
    leader = ancestor;
  }
  return leader;
}

}  // namespace gpuseat::scheduler
