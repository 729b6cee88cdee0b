#include <ctime>
#include <set>

#include "os/files.h"
#include "scheduler/backend.h"
#include "scheduler/slurm_record.h"
#include "scheduler/slurm_visit.h"

namespace gpuseat::scheduler {
namespace {

/// This node's entry in one of Slurm's lists of counts.
std::optional<int> count_here(const Environment& env, std::string_view variable) {
  const Ints counts = slurm_counts(env.get(variable));
  const int node = env.number("SLURM_NODEID").value_or(counts.size() == 1 ? 0 : -1);
  if (node < 0 || node >= length(counts)) return std::nullopt;
  return counts[node];
}

/// From "2" or "a100:2", and since 23.11 from "cpu=4,gres/gpu:a100=2".
std::optional<int> gpus_per_task(const Environment& env, const std::string& suffix = "") {
  Strings requests = split(env.get("SLURM_GPUS_PER_TASK" + suffix), ',');
  if (requests.empty()) {
    requests = filtered(split(env.get("SLURM_TRES_PER_TASK" + suffix), ','), [](const std::string& request) {
      return holds<std::string>(words(replaced(replaced(replaced(request, "/", " "), ":", " "), "=", " ")),
                                "gpu");
    });
  }
  std::optional<int> total;
  for (const std::string& request : requests) {
    const int count = to_int(request.substr(request.find_last_of(":=") + 1)).value_or(1);
    total = std::min(total.value_or(0) + std::clamp(count, 0, IdSet::kLimit), IdSet::kLimit);
  }
  return total;
}

/// The flags that hand GPUs to single tasks; empty if there are none.
std::string gpu_binding(const Environment& env) {
  const std::string flags =
      env.get("SLURMD_TRES_BIND") + env.get("SLURM_GPU_BIND") + (gpus_per_task(env) ? " per_task" : "");
  return contains(flags, "none") ? "" : flags;
}

/// Whether no two tasks get the same GPU by these flags, given that there are enough.
bool binds_apart(const std::string& flags, int tasks) {
  const auto map = flags.find("map_gpu:");
  if (map == std::string::npos) return !contains(flags, "mask_gpu") && !contains(flags, "closest");
  std::set<std::optional<int>> distinct;
  const Strings entries = split(words(flags.substr(map + 8) + " -").front(), ',');
  for (int task = 0; task < std::min(tasks, length(entries)); ++task) distinct.insert(to_int(entries[task]));
  return length(distinct) == tasks && !distinct.contains(std::nullopt);
}

/// sbatch reads double quotes and backslashes as a shell does, and expands nothing.
std::string slurm_value(const std::string& text) {
  return shell_word(text) == text ? text : "\"" + replaced(replaced(text, "\\", "\\\\"), "\"", "\\\"") + "\"";
}

/// The last job of an array has the array's own number, which to Slurm's commands means all of its jobs.
std::string own_id(const Environment& env) {
  const std::string id = find_job(env).id;
  return id == env.find("SLURM_ARRAY_JOB_ID") ? sformat("{}_{}", id, env.get("SLURM_ARRAY_TASK_ID")) : id;
}

constexpr int kMostComponents = 128;

/// `suffix` picks the variables of one component of a heterogeneous job.
os::Helper step_on_nodes(const Environment& env, const std::string& suffix, bool all_gpus) {
  os::Helper call{{"srun", "--job-name=gpuseat-mps", "--overlap", "--mpi=none", "--export=ALL",
                   "--input=none", "--kill-on-bad-exit=1", "--quiet"},
                  env};
  // Slurm gives no task more GPUs than the job asked for each.
  if (all_gpus && gpus_per_task(env, suffix)) return call;
  const std::string nodes = env.find("SLURM_JOB_NUM_NODES" + suffix).value_or("1");
  append(call.command, {"--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1", "--whole"});
  // srun would take the job's request for each task as its own, and give this one task a part of the node.
  for (const char* prefix : {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_GPUS_PER_TASK", "SLURM_TRES_",
                             "SLURM_GPU_BIND", "SLURM_CPU_BIND", "SLURM_CPUS_PER_", "SRUN_CPUS_PER_TASK",
                             "SLURM_DISTRIBUTION", "SLURM_EXACT", "SLURM_LABELIO"}) {
    call.env.remove_starting_with(prefix);
  }
  return call;
}

class Slurm final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {"slurm",
            "SLURM_JOB_PARTITION",
            "SLURM_JOB_ID SLURM_STEP_ID SLURM_NODEID SLURM_NTASKS SLURM_JOB_NUM_NODES SLURM_TASKS_PER_NODE "
            "SLURM_STEP_TASKS_PER_NODE SLURM_CPUS_ON_NODE SLURM_CPUS_PER_TASK SLURM_JOB_CPUS_PER_NODE "
            "SLURM_CPU_BIND SLURM_CPU_BIND_TYPE SLURM_CPU_BIND_LIST SLURM_DISTRIBUTION SLURM_EXACT "
            "SLURM_JOB_GPUS SLURM_STEP_GPUS SLURM_GPUS_ON_NODE SLURM_GPUS_PER_TASK SLURM_GPU_BIND "
            "SLURM_TRES_PER_TASK SLURMD_TRES_BIND",
            "sbatch --parsable",
            "#SBATCH",
            "srun",
            "",
            "srun",
            "scontrol requeue \"$SLURM_JOB_ID\"",
            "SLURM_RESTART_COUNT",
            true,
            R"(scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID")"};
  }

  [[nodiscard]] Remedies advice() const override {
    return {"Slurm",
            "ask for GPUs with --gpus-per-node, not --gpus-per-task",
            "use --gpus-per-node=N --gpu-bind=none, or --gres-flags=allow-task-sharing",
            "ask for cores beside the GPUs with --gres-flags=enforce-binding",
            "Slurm sets the variable for --gres=mps: then ask it for that percentage of a GPU",
            "--gpus-per-node=N --gpu-bind=none"};
  }

  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    const std::string step = env.find("SLURM_STEP_ID").value_or(env.get("SLURM_STEPID"));
    if (!env.has("SLURM_JOB_ID") && !env.has("SLURM_JOBID") && step.empty()) return std::nullopt;
    // The batch, extern and interactive steps have numbers near 2^32, and last as long as the job.
    return Job{Scheduler::kSlurm, env.find("SLURM_JOB_ID").value_or(env.get("SLURM_JOBID")),
               to_int(step) >= 0 ? step : ""};
  }

  [[nodiscard]] std::optional<double> seconds_left(const Environment& env,
                                                   const Job& /*job*/) const override {
    if (const auto end = to_double(env.get("SLURM_JOB_END_TIME")))
      return *end - static_cast<double>(std::time(nullptr));
    return clock_seconds(answer_of({"squeue", "--noheader", "--jobs", own_id(env), "--format=%L"}, env));
  }

  [[nodiscard]] int node_count(const Surroundings& around) const override {
    return around.env.number("SLURM_JOB_NUM_NODES").value_or(0);
  }

  [[nodiscard]] std::optional<int> tasks_here(const Surroundings& around) const override {
    const bool has_step_list = around.env.has("SLURM_STEP_TASKS_PER_NODE");
    return count_here(around.env, has_step_list ? "SLURM_STEP_TASKS_PER_NODE" : "SLURM_TASKS_PER_NODE");
  }

  /// That of `srun --pty`. The tasks of an srun that is typed there inherit the variable, but not the
  /// terminal.
  [[nodiscard]] bool in_shell(const Surroundings& around) const override {
    if (!around.env.has("SLURM_PTY_PORT") || around.env.number("SLURM_LOCALID") > 0 || !around.has_terminal())
      return false;
    const Ancestor* parent = around.ancestor(0);
    return parent == nullptr || !parent->name.starts_with("slurmstepd");
  }

  [[nodiscard]] std::optional<int> cpu_count(const Surroundings& around, bool copied) const override {
    return copied && around.env.has("SLURM_JOB_CPUS_PER_NODE")
               ? count_here(around.env, "SLURM_JOB_CPUS_PER_NODE")
               : around.env.number("SLURM_CPUS_ON_NODE");
  }

  [[nodiscard]] std::optional<int> most_cpus(const Environment& env) const override {
    Ints counts = slurm_counts(env.get("SLURM_JOB_CPUS_PER_NODE"));
    if (const auto count = env.number("SLURM_CPUS_ON_NODE")) counts.push_back(*count);
    return counts.empty() ? std::nullopt : std::optional(std::ranges::max(counts));
  }

  [[nodiscard]] std::optional<std::vector<IdSet>> bindings(const Environment& env) const override {
    if (find_job(env).step.empty()) return std::nullopt;
    const std::string whole = env.get("SLURM_CPU_BIND");
    const std::string type = env.find("SLURM_CPU_BIND_TYPE").value_or(whole);
    const std::string list = env.find("SLURM_CPU_BIND_LIST").value_or(whole.substr(whole.rfind(':') + 1));
    const bool masks = contains(type, "mask_cpu");
    std::vector<IdSet> each;
    for (const std::string& entry : masks || contains(type, "map_cpu") ? split(list, ',') : Strings())
      each.push_back((masks ? IdSet::from_hex(entry) : IdSet::from_list(entry)).value_or(IdSet()));
    if (holds(each, IdSet())) each.clear();
    if (each.empty() && (whole.empty() || contains(whole, "none"))) return std::nullopt;
    return each;
  }

  [[nodiscard]] std::optional<GpuGrant> gpu_grant(const Environment& env, Start start) const override {
    const bool in_step = !find_job(env).step.empty();
    const std::string of_job = env.get("SLURM_JOB_GPUS");  // on the job's first node, wherever it is read
    const std::string of_step = env.get("SLURM_STEP_GPUS");
    GpuGrant grant{.first_nodes = start.copied ? of_job : "", .on_node = env.number("SLURM_GPUS_ON_NODE")};
    if (in_step && !start.by_scheduler) grant.for_daemon = gpus_per_task(env);
    if (!of_job.empty() && !in_step) grant.promised_by = "SLURM_JOB_GPUS";
    if (!of_step.empty()) grant.promised_by = "SLURM_STEP_GPUS";
    if (grant.on_node > 0) grant.promised_by = "SLURM_GPUS_ON_NODE";
    if (!in_step && start.copied && env.number("SLURM_JOB_NUM_NODES") > 1) return grant;
    // The count is copied from the first node as well, so it cannot vouch for the list on an uneven
    // allocation.
    const std::string& list = in_step ? of_step : of_job;
    if (grant.on_node == length(split(list, ',')) || (start.copied && gpu_binding(env).empty())) {
      grant.all = list;
    } else if (start.copied && env.number("SLURM_NODEID") > 0) {
      grant.some = list;
    }
    return grant;
  }

  [[nodiscard]] std::optional<Handout> handout(const Surroundings& around, int tasks, int own,
                                               int /*cards*/) const override {
    const Environment& env = around.env;
    const std::string flags = gpu_binding(env);
    // Slurm's own list tells its binding from a narrower mask that the user gave to all tasks.
    const int given = env.has("SLURM_STEP_GPUS") ? length(split(env.get("SLURM_STEP_GPUS"), ',')) : own;
    int of_job = std::clamp(env.number("SLURM_GPUS_ON_NODE").value_or(0), 0, IdSet::kLimit);
    if (given >= of_job) {
      // The count may be one task's.
      if (flags.empty() || gpus_per_task(env) != given) return std::nullopt;
      of_job = given * tasks;
    }
    return Handout{of_job, of_job == own * tasks && binds_apart(flags, tasks)};
  }

  [[nodiscard]] IdSet listed_gpus(const Surroundings& around) const override {
    const auto read = [&](const std::string& record) {
      // A launcher may have copied SLURMD_NODENAME from the first node, so the kernel's name goes first.
      const auto gpus = gpus_in_record(record, around.host.substr(0, around.host.find('.')));
      return (gpus ? gpus : gpus_in_record(record, around.env.get("SLURMD_NODENAME")))
          .value_or(IdSet())
          .list();
    };
    return IdSet::from_list(around.ask({"scontrol", "--details", "show", "job", own_id(around.env)}, read))
        .value_or(IdSet());
  }

  [[nodiscard]] std::vector<os::Helper> on_every_node(const Surroundings& around,
                                                      bool all_gpus) const override {
    const int components = std::clamp(around.env.number("SLURM_HET_SIZE").value_or(0), 0, kMostComponents);
    if (components < 2) return {step_on_nodes(around.env, "", all_gpus)};
    std::vector<os::Helper> calls;
    for (int component = 0; component < components; ++component) {
      calls.push_back(step_on_nodes(around.env, sformat("_HET_GROUP_{}", component), all_gpus));
      calls.back().command.push_back(sformat("--het-group={}", component));
    }
    return calls;
  }

  [[nodiscard]] Visit visit(const std::string& job, Environment env) const override {
    return visit_slurm_job(job, std::move(env));
  }

  [[nodiscard]] Strings directives(const JobRequest& request) const override {
    Strings lines{"--job-name=" + slurm_value(request.name), sformat("--nodes={}", request.nodes),
                  sformat("--ntasks-per-node={}", request.ranks_per_node),
                  sformat("--cpus-per-task={}", request.cores_per_rank)};
    if (request.gpus_per_node > 0) {
      lines.push_back(
          request.gpu_request.value_or(sformat("--gpus-per-node={}{}{}", request.gpu_type,
                                               request.gpu_type.empty() ? "" : ":", request.gpus_per_node)));
    }
    if (request.host_mib > 0) lines.push_back(sformat("--mem={}M", request.host_mib));
    if (request.exclusive) lines.emplace_back("--exclusive");
    lines.push_back("--time=" + clock_time(request.seconds));
    if (!request.queue.empty()) lines.push_back("--partition=" + slurm_value(request.queue));
    if (!request.account.empty()) lines.push_back("--account=" + slurm_value(request.account));
    if (!request.output.empty()) lines.push_back("--output=" + slurm_value(request.output));
    if (request.array > 0)
      lines.push_back(
          sformat("--array={}-{}{}", request.first_index, request.last_index(), request.throttle()));
    if (request.warns) lines.push_back(sformat("--signal=URG@{}", request.warning_seconds()));
    if (request.requeues) lines.emplace_back("--requeue");
    // Each run, and each job of an array, would empty the file that they share.
    if (request.requeues || (request.array > 1 && !request.output.empty()))
      lines.emplace_back("--open-mode=append");
    return lines;
  }

  [[nodiscard]] bool asks_for_gpus(const std::string& directive) const override {
    const Strings parts = words(replaced(replaced(replaced(directive, "=", " "), ",", " "), ":", " "));
    const auto has = [&](const char* part) { return holds<std::string>(parts, part); };
    const auto counts_gpus = [](const std::string& part) {
      return part.starts_with("--gpus") || part.starts_with("-G");
    };
    return std::ranges::any_of(parts, counts_gpus) ||
           (has("--gres") && (has("gpu") || has("mps") || has("shard")));
  }

  /// From "123;cluster" or "Submitted batch job 123".
  [[nodiscard]] std::string submitted_id(const std::string& line) const override {
    const Strings parts = words(line);
    if (line.starts_with("Submitted batch job ") && parts.size() > 3) return parts[3];
    return Backend::submitted_id(line).substr(0, line.find(';'));
  }
};

}  // namespace

const Backend& slurm_backend() {
  static const Slurm slurm;
  return slurm;
}

bool ends_with_its_step() { return contains(os::read_file("/proc/self/cgroup").value_or(""), "/step_"); }

}  // namespace gpuseat::scheduler
