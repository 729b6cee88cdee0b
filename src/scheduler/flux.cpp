#include <nlohmann/json.hpp>

#include "base/error.h"
#include "scheduler/backend.h"

namespace gpuseat::scheduler {
namespace {

/// How many tasks share a node with `task`, from lines such as "node7: 0-3,8".
std::string tasks_beside(int task, const std::string& task_map) {
  for (const std::string& line : split(task_map, '\n')) {
    std::uint64_t count = 0;
    bool has_task = false;
    for (const std::string& run : split(line.substr(line.rfind(':') + 1), ',')) {
      const auto first = to_int(run.substr(0, run.find('-')));
      const auto last = to_int(run.substr(run.find('-') + 1));
      if (!first || !last || *first < 0 || *last < *first) continue;
      count += *last - *first + 1ULL;
      has_task = has_task || (*first <= task && task <= *last);
    }
    if (has_task) return std::to_string(count);
  }
  return "";
}

std::string gpu_affinity_in(const std::string& jobspec) {
  const auto parsed = nlohmann::json::parse(jobspec, nullptr, false);
  if (!parsed.is_object()) return "";
  const nlohmann::json::json_pointer option("/attributes/system/shell/options/gpu-affinity");
  const std::string chosen = parsed.contains(option) && parsed[option].is_string() ? parsed[option] : "on";
  return chosen == "per-task" ? chosen : (chosen.starts_with("map:") ? "map" : "on");
}

class Flux final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {"flux", "",     "FLUX_JOB_NNODES",           "flux batch", "#flux:", "flux",
            "",     "flux", "flux --parent batch \"$0\""};
  }

  [[nodiscard]] Remedies advice() const override { return {"Flux", "leave out -o gpu-affinity"}; }

  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    if (!env.has("FLUX_JOB_ID")) return std::nullopt;
    return Job{Scheduler::kFlux, env.get("FLUX_JOB_ID"), ""};
  }

  [[nodiscard]] std::optional<double> seconds_left(const Environment& env, const Job& job) const override {
    constexpr double kNoLimit = 4294967295;
    const auto seconds = to_double(trim(answer_of({"flux", "job", "timeleft", job.id}, env)));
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
    const std::string affinity =
        around.ask({"flux", "job", "info", around.env.get("FLUX_JOB_ID"), "jobspec"}, gpu_affinity_in);
    if (affinity != "per-task" && affinity != "map") return std::nullopt;
    return Handout{std::min(own * tasks, cards), affinity == "per-task"};
  }

  /// A slot for each node.
  [[nodiscard]] Strings directives(const JobRequest& request) const override {
    if (!request.gpu_type.empty() && !request.gpu_request)
      throw Error("Flux has no common way to ask for a kind of GPU",
                  "choose a --queue that has only that kind");
    if (request.array > 0)
      throw Error("Flux has no arrays of batch jobs",
                  "ask for more --nodes, or submit the script several times");
    Strings lines{"--job-name=" + shell_word(request.name), sformat("--nodes={}", request.nodes),
                  sformat("--nslots={}", request.nodes),
                  sformat("--cores-per-slot={}", request.ranks_per_node * request.cores_per_rank)};
    if (request.gpus_per_node > 0)
      lines.push_back(request.gpu_request.value_or(sformat("--gpus-per-slot={}", request.gpus_per_node)));
    lines.push_back(sformat("--time-limit={}s", request.seconds));
    if (!request.queue.empty()) lines.push_back("--queue=" + shell_word(request.queue));
    if (!request.account.empty()) lines.push_back("--bank=" + shell_word(request.account));
    if (!request.output.empty()) lines.push_back("--output=" + shell_word(request.output));
    return lines;
  }

  [[nodiscard]] bool asks_for_gpus(const std::string& directive) const override {
    return contains(directive, "--gpus-per-slot");
  }

  /// An id is one word that begins with f, or with the same letter hooked.
  [[nodiscard]] std::string submitted_id(const std::string& line) const override {
    return words(line).size() == 1 && (line.starts_with('f') || line.starts_with("\u0192")) ? line : "";
  }
};

}  // namespace

const Backend& flux_backend() {
  static const Flux flux;
  return flux;
}

}  // namespace gpuseat::scheduler
