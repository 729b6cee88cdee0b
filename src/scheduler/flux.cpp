#include <nlohmann/json.hpp>

#include "base/error.h"
#include "scheduler/backend.h"

namespace gpuseat::scheduler {
namespace {

constexpr const char* kMask = "CUDA_VISIBLE_DEVICES";

/// How many numbers a list such as "0-3,8" has, if `member` is among them.
std::string numbers_in(const std::string& list, int member) {
  std::uint64_t count = 0;
  bool has_member = false;
  for (const std::string& run : split(list, ',')) {
    const auto first = to_int(run.substr(0, run.find('-')));
    const auto last = to_int(run.substr(run.find('-') + 1));
    if (!first || !last || *first < 0 || *last < *first) continue;
    count += *last - *first + 1ULL;
    has_member = has_member || (*first <= member && member <= *last);
  }
  return has_member ? std::to_string(count) : "";
}

/// How many tasks share a node with `task`, from lines such as "node7: 0-3,8".
std::string tasks_beside(int task, const std::string& task_map) {
  for (const std::string& line : split(task_map, '\n')) {
    if (std::string count = numbers_in(line.substr(line.rfind(':') + 1), task); !count.empty()) return count;
  }
  return "";
}

/// Two words: how GPUs are bound to tasks, and the number of --tasks-per-node or else 0.
std::string shell_options_in(const std::string& jobspec) {
  const auto parsed = nlohmann::json::parse(jobspec, nullptr, false);
  if (!parsed.is_object()) return "";
  const auto option = [&](const std::string& name) {
    const nlohmann::json::json_pointer pointer("/attributes/system/shell/options/" + name);
    return parsed.contains(pointer) ? parsed[pointer] : nlohmann::json();
  };
  const std::string chosen = option("gpu-affinity").is_string() ? option("gpu-affinity") : "on";
  const nlohmann::json count = option("per-resource/count");
  const bool is_per_node = option("per-resource/type") == "node" && count.is_number_unsigned();
  return sformat("{} {}", chosen == "per-task" ? chosen : (chosen.starts_with("map:") ? "map" : "on"),
                 is_per_node ? count.dump() : "0");
}

struct ShellOptions {
  std::string gpu_affinity;
  int tasks_per_node = 0;
};

ShellOptions shell_options(const Surroundings& around) {
  const Strings answer =
      words(around.ask({"flux", "job", "info", around.env.get("FLUX_JOB_ID"), "jobspec"}, shell_options_in));
  return answer.size() == 2 ? ShellOptions{answer[0], to_int(answer[1]).value_or(0)} : ShellOptions();
}

/// The GPUs of one broker's node, from a job's or an instance's resource set.
std::string gpus_of_rank(int rank, const std::string& resources) {
  const auto parsed = nlohmann::json::parse(resources, nullptr, false);
  const nlohmann::json::json_pointer nodes("/execution/R_lite");
  if (!parsed.is_object() || !parsed.contains(nodes)) return "";
  const auto text_at = [](const nlohmann::json& entry, const char* path) -> std::string {
    const nlohmann::json::json_pointer pointer(path);
    return entry.contains(pointer) && entry[pointer].is_string() ? entry[pointer].get<std::string>() : "";
  };
  for (const nlohmann::json& entry : parsed[nodes]) {
    if (!numbers_in(text_at(entry, "/rank"), rank).empty()) return text_at(entry, "/children/gpu");
  }
  return "";
}

/// An id begins with f, or with the same letter hooked where the locale has it.
std::string plain_id(const std::string& id) { return replaced(id, "\u0192", "f"); }

/// Of the job that `flux run` started. A batch's tasks have it only at the end of the path of ids.
std::optional<std::string> inner_id(const Environment& env) {
  const auto path = env.has("FLUX_JOB_ID") ? env.find("FLUX_JOB_ID") : env.find("FLUX_JOB_ID_PATH");
  return path ? std::optional(plain_id(path->substr(path->rfind('/') + 1))) : std::nullopt;
}

class Flux final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {.name = "flux",
            .variables = "FLUX_JOB_ID FLUX_ENCLOSING_ID FLUX_JOB_NNODES",
            .submit = "flux batch",
            .directive_prefix = "#flux:",
            .launcher = "flux",
            .own_launchers = "flux",
            .requeue = "flux --parent batch \"$0\"",
            .mpirun_spans_nodes = false};
  }

  [[nodiscard]] Remedies advice() const override {
    return {.title = "Flux", .per_node = "leave out -o gpu-affinity", .unhand = "-o gpu-affinity=on"};
  }

  /// A batch job is an instance of its own. Its script is no job there, and each `flux run` in it is one.
  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    const std::string inner = inner_id(env).value_or("");
    if (const auto outer = env.find("FLUX_ENCLOSING_ID"))
      return Job{Scheduler::kFlux, plain_id(*outer), inner};
    return inner.empty() ? std::nullopt : std::optional(Job{Scheduler::kFlux, inner, ""});
  }

  [[nodiscard]] std::optional<double> seconds_left(const Environment& env,
                                                   const Job& /*job*/) const override {
    constexpr double kNoLimit = 4294967295;
    const auto seconds = to_double(trim(answer_of({"flux", "job", "timeleft"}, env)));
    return seconds < kNoLimit ? seconds : std::nullopt;
  }

  /// No variable has it, and nodes may have different numbers even where the tasks would divide evenly.
  [[nodiscard]] std::optional<int> tasks_here(const Surroundings& around) const override {
    const Environment& env = around.env;
    const int tasks = env.number("FLUX_JOB_SIZE").value_or(0);
    const int nodes = env.number("FLUX_JOB_NNODES").value_or(0);
    if (tasks < 1 || nodes < 1) return std::nullopt;
    const auto task = env.number("FLUX_TASK_RANK");
    if (task && nodes > 1 && tasks > nodes) {
      // The task map comes with an event that Flux 0.88 now and then fails to post.
      const int stated = shell_options(around).tasks_per_node;
      if (tasks % nodes == 0 && stated == tasks / nodes) return stated;
      const auto read = [&](const std::string& task_map) { return tasks_beside(*task, task_map); };
      const std::string answer =
          around.ask({"flux", "job", "taskmap", "--to=hosts", env.get("FLUX_JOB_ID")}, read);
      if (!answer.empty()) return to_int(answer);
    }
    const bool even = tasks % nodes == 0 && env.number("FLUX_TASK_LOCAL_ID") < tasks / nodes;
    return even ? std::optional(tasks / nodes) : std::nullopt;
  }

  [[nodiscard]] bool confines_launcher() const override { return true; }

  [[nodiscard]] std::optional<Handout> handout(const Surroundings& around, int tasks, int own,
                                               int cards) const override {
    if (own >= cards) return std::nullopt;
    const std::string affinity = shell_options(around).gpu_affinity;
    if (affinity != "per-task" && affinity != "map") return std::nullopt;
    return Handout{std::min(own * tasks, cards), affinity == "per-task"};
  }

  /// Only for a process without a mask, since Flux gives each task one unless it is told not to.
  [[nodiscard]] int node_count(const Surroundings& around) const override {
    return to_int(trim(answer_of({"flux", "getattr", "size"}, around.env))).value_or(0);
  }

  [[nodiscard]] IdSet listed_gpus(const Surroundings& around) const override {
    if (around.env.has(kMask)) return {};
    const auto rank = to_int(around.ask({"flux", "getattr", "rank"},
                                        [](const std::string& answer) { return std::string(trim(answer)); }));
    if (!rank) return {};
    const auto job = inner_id(around.env);
    const Strings question =
        job ? Strings{"flux", "job", "info", *job, "R"} : Strings{"flux", "resource", "R"};
    const auto read = [&](const std::string& resources) { return gpus_of_rank(*rank, resources); };
    return IdSet::from_list(around.ask(question, read)).value_or(IdSet());
  }

  /// `flux exec` takes none of the job's cores, and would bring this node's mask to the others.
  [[nodiscard]] std::vector<os::Helper> on_every_node(const Surroundings& around,
                                                      bool /*all_gpus*/) const override {
    if (inner_id(around.env))
      throw Error("--all-nodes cannot be used in a task of `flux run`",
                  "use it in the script of `flux batch`");
    os::Helper call{{"flux", "exec", "--rank=all", "--noinput"}, around.env};
    if (call.env.get(kMask) != "-1")
      call.env.apply({{kMask, std::nullopt}, {"ROCR_VISIBLE_DEVICES", std::nullopt}});
    return {call};
  }

  [[nodiscard]] Visit visit(const std::string& job, Environment env) const override {
    const Strings fields =
        words(job.starts_with('-')
                  ? ""
                  : answer_of({"flux", "jobs", "--no-header", "--format={status} {nnodes}", job}, env));
    if (fields.empty()) throw Error(sformat("Flux knows no job {}", quoted(job)), "see `flux jobs`");
    if (fields.front() != "RUN")
      throw Error(sformat("job {} is not running, but in the state {}", job, fields.front()),
                  "see `flux jobs`");
    env.apply({{kMask, std::nullopt}, {"ROCR_VISIBLE_DEVICES", std::nullopt}});
    return {{"flux", "exec", "--noinput", "--jobid=" + job, "/usr/bin/env", "FLUX_JOB_ID=" + job},
            std::move(env),
            to_int(fields.back()).value_or(1)};
  }

  /// A slot for each node.
  [[nodiscard]] Strings directives(const JobRequest& request) const override {
    if (!request.gpu_type.empty() && !request.gpu_request)
      throw Error("Flux has no common way to ask for a kind of GPU",
                  "choose a --queue that has only that kind");
    if (request.array > 0)
      throw Error("Flux has no arrays of batch jobs",
                  "ask for more --nodes, or submit the script several times");
    if (request.host_mib > 0)
      throw Error("Flux does not count host memory",
                  "leave out --host-mem, or take whole nodes with --exclusive");
    Strings lines{"--job-name=" + shell_word(request.name), sformat("--nodes={}", request.nodes),
                  sformat("--nslots={}", request.nodes),
                  sformat("--cores-per-slot={}", request.cores_per_node())};
    if (request.gpus_per_node > 0)
      lines.push_back(request.gpu_request.value_or(sformat("--gpus-per-slot={}", request.gpus_per_node)));
    if (request.exclusive) lines.emplace_back("--exclusive");
    lines.push_back(sformat("--time-limit={}s", request.seconds));
    if (!request.queue.empty()) lines.push_back("--queue=" + shell_word(request.queue));
    if (!request.account.empty()) lines.push_back("--bank=" + shell_word(request.account));
    if (!request.output.empty()) lines.push_back("--output=" + shell_word(request.output));
    if (request.requeues) lines.emplace_back("--setopt=output.mode=append");
    return lines;
  }

  [[nodiscard]] bool asks_for_gpus(const std::string& directive) const override {
    return contains(directive, "--gpus-per-slot");
  }

  [[nodiscard]] std::string submitted_id(const std::string& line) const override {
    return words(line).size() == 1 && plain_id(line).starts_with('f') ? line : "";
  }
};

}  // namespace

const Backend& flux_backend() {
  static const Flux flux;
  return flux;
}

}  // namespace gpuseat::scheduler
