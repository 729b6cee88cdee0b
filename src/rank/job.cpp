#include "rank/job.h"

#include <array>

namespace gpuseat::rank {
namespace {

constexpr int kMostSlots = 4000000;

Strings lsf_slot_hosts(const Surroundings& around) {
  const Strings pairs = words(around.env.get("LSB_MCPU_HOSTS"));
  Strings hosts;
  for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
    const int slots = to_int(pairs[i + 1]).value_or(0);
    if (slots < 1 || slots > kMostSlots - length(hosts)) return {};
    hosts.insert(hosts.end(), slots, pairs[i]);
  }
  if (hosts.empty()) hosts = words(around.read_file(around.env.get("LSB_DJOB_HOSTFILE")).value_or(""));
  return hosts.empty() ? words(around.env.get("LSB_HOSTS")) : hosts;
}

}  // namespace

std::string Job::name() const {
  constexpr std::array kNames = {"", "slurm-", "pbs-", "lsf-", "flux-"};
  return kNames.at(static_cast<std::size_t>(scheduler)) + id;
}

Job find_job(const Environment& env) {
  // Flux runs inside the others' jobs, and some sites imitate PBS's variables under Slurm.
  if (env.has("FLUX_JOB_ID")) return {Scheduler::kFlux, env.get("FLUX_JOB_ID"), ""};
  const std::string step = env.find("SLURM_STEP_ID").value_or(env.get("SLURM_STEPID"));
  if (env.has("SLURM_JOB_ID") || env.has("SLURM_JOBID") || !step.empty()) {
    // The batch, extern and interactive steps have numbers near 2^32, and last as long as the job.
    return {Scheduler::kSlurm, env.find("SLURM_JOB_ID").value_or(env.get("SLURM_JOBID")),
            to_int(step) >= 0 ? step : ""};
  }
  if (env.has("PBS_JOBID")) return {Scheduler::kPbs, env.get("PBS_JOBID"), ""};
  if (env.has("LSB_JOBID")) {
    const bool in_array = env.number("LSB_JOBINDEX") > 0;
    return {Scheduler::kLsf, env.get("LSB_JOBID") + (in_array ? "_" + env.get("LSB_JOBINDEX") : ""), ""};
  }
  return {};
}

Ints slurm_counts(std::string_view text) {
  Ints counts;
  for (const std::string& run : split(text, ',')) {
    const auto open = run.find("(x");
    const auto count = to_int(run.substr(0, open));
    std::optional<int> times = 1;
    if (open != std::string::npos)
      times = run.ends_with(')') ? to_int(run.substr(open + 2, run.size() - open - 3)) : 0;
    if (count.value_or(-1) < 0 || !times || *times < 1 || *times > kMostSlots - length(counts)) return {};
    counts.insert(counts.end(), *times, *count);
  }
  return counts;
}

std::optional<int> slurm_count_here(const Environment& env, std::string_view variable) {
  const Ints counts = slurm_counts(env.get(variable));
  const int node = env.number("SLURM_NODEID").value_or(counts.size() == 1 ? 0 : -1);
  if (node < 0 || node >= length(counts)) return std::nullopt;
  return counts[node];
}

Strings slot_hosts(const Surroundings& around, const Job& job) {
  if (job.scheduler == Scheduler::kLsf) return lsf_slot_hosts(around);
  if (job.scheduler != Scheduler::kPbs) return {};
  // pbsdsh's tasks do not get PBS_NODEFILE.
  return words(
      around.read_file(around.env.find("PBS_NODEFILE").value_or(pbs_job_file(around, job, ""))).value_or(""));
}

std::string pbs_job_file(const Surroundings& around, const Job& job, std::string_view suffix) {
  if (const auto node_file = around.env.find("PBS_NODEFILE")) return *node_file + std::string(suffix);
  Environment settings;
  const std::string path = around.env.find("PBS_CONF_FILE").value_or("/etc/pbs.conf");
  for (const std::string& line : split(around.read_file(path).value_or(""), '\n')) {
    const Strings sides = split(line, '=');
    if (sides.size() == 2) settings.set(sides[0], sides[1]);
  }
  const std::string home =
      settings.find("PBS_MOM_HOME").value_or(settings.find("PBS_HOME").value_or("/var/spool/pbs"));
  return sformat("{}/aux/{}{}", home, job.id, suffix);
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

}  // namespace gpuseat::rank
