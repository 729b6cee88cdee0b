#include "scheduler/backend.h"

namespace gpuseat::scheduler {
namespace {

class Lsf final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {"lsf",
            "LSB_QUEUE",
            "LSB_JOBID LSB_BIND_CPU_LIST CUDA_VISIBLE_DEVICES_ORIG",
            "bsub",
            "#BSUB",
            "mpirun",
            "",
            "blaunch jsrun",
            "exit 199",
            "",
            true};
  }

  [[nodiscard]] Remedies advice() const override { return {"LSF"}; }

  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    if (!env.has("LSB_JOBID")) return std::nullopt;
    const bool in_array = env.number("LSB_JOBINDEX") > 0;
    return Job{Scheduler::kLsf, env.get("LSB_JOBID") + (in_array ? "_" + env.get("LSB_JOBINDEX") : ""), ""};
  }

  [[nodiscard]] std::optional<double> seconds_left(const Environment& env, const Job& job) const override {
    // "1:23 L" is hours and minutes until the run limit; other letters stand for estimates.
    const std::string id = contains(job.id, "_") ? replaced(job.id, "_", "[") + "]" : job.id;
    const Strings answer = words(answer_of({"bjobs", "-noheader", "-o", "time_left", id}, env));
    return answer.size() == 2 && answer[1] == "L" ? clock_seconds(answer[0] + ":00") : std::nullopt;
  }

  [[nodiscard]] Strings slot_hosts(const Surroundings& around) const override {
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

  [[nodiscard]] std::optional<int> cpu_count(const Surroundings& around, bool /*copied*/) const override {
    const int slots = slots_here(slot_hosts(around), around.host);
    return slots > 0 ? std::optional(slots) : std::nullopt;
  }

  /// By affinity scheduling.
  [[nodiscard]] IdSet listed_cpus(const Surroundings& around) const override {
    IdSet cpus;
    for (const std::string& line :
         split(around.read_file(around.env.get("LSB_AFFINITY_HOSTFILE")).value_or(""), '\n')) {
      const Strings fields = words(line);
      if (fields.size() >= 2 && same_host(fields[0], around.host))
        cpus |= IdSet::from_list(fields[1]).value_or(IdSet());
    }
    const Strings hosts = slot_hosts(around);
    const bool first_host = hosts.empty() || same_host(hosts.front(), around.host);
    if (cpus.empty() && first_host)
      return IdSet::from_list(around.env.get("LSB_BIND_CPU_LIST")).value_or(IdSet());
    return cpus;
  }

  /// With mps=yes, LSF gives the job a pipe directory and no mask, or one in the daemon's numbers.
  [[nodiscard]] std::optional<std::string> mps_mask(const Environment& env) const override {
    return env.has("CUDA_MPS_PIPE_DIRECTORY") ? env.find("CUDA_VISIBLE_DEVICES_ORIG") : std::nullopt;
  }

  [[nodiscard]] std::vector<os::Helper> on_every_node(const Surroundings& around,
                                                      bool /*all_gpus*/) const override {
    Strings hosts;
    for (const auto& host : distinct_hosts(slot_hosts(around))) hosts.push_back(host.first);
    return {{{"blaunch", "-z", join(hosts, " "), "-no-shell"}, around.env}};
  }

  [[nodiscard]] Strings directives(const JobRequest& request) const override {
    const int minutes = divide_up(request.seconds, 60);
    const std::string cores =
        request.cores_per_rank > 1 ? sformat(" affinity[core({})]", request.cores_per_rank) : "";
    // Brackets in a name would make a job array.
    plain_value(request.name, "--name", "\"'\\$`[]");
    const std::string name = request.array > 0 ? sformat("{}[{}-{}]{}", request.name, request.first_index,
                                                         request.last_index(), request.throttle())
                                               : request.name;
    Strings lines{"-J " + (request.array > 0 ? "\"" + name + "\"" : plain_value(name, "--name")),
                  sformat("-n {}", request.ranks()),
                  sformat("-R \"span[ptile={}]{}\"", request.ranks_per_node, cores)};
    if (request.gpus_per_node > 0) {
      lines.push_back(request.gpu_request.value_or(
          sformat("-gpu \"num={}:mode=shared:mps=no:j_exclusive=yes{}{}\"", request.gpus_per_node,
                  request.gpu_type.empty() ? "" : ":gmodel=", request.gpu_type)));
    }
    // Without a unit and a method, each site would read it in its own way.
    if (request.host_mib > 0) lines.push_back(sformat("-R \"rusage[mem={}MB/host]\"", request.host_mib));
    if (request.exclusive) lines.emplace_back("-x");
    lines.push_back(sformat("-W {:02}:{:02}", minutes / 60, minutes % 60));
    if (!request.queue.empty()) lines.push_back("-q " + plain_value(request.queue, "--queue"));
    if (!request.account.empty()) lines.push_back("-P " + plain_value(request.account, "--account"));
    // Without a file, LSF sends the output by mail.
    const char* usual_output = request.array > 0 ? "lsf-%J-%I.out" : "lsf-%J.out";
    lines.push_back("-o " + plain_value(request.output.empty() ? usual_output : request.output, "--output"));
    // It counts in minutes.
    if (request.warns && minutes > 1)
      append(lines, {"-wa URG", sformat("-wt {}", divide_up(request.warning_seconds(), 60))});
    if (request.requeues) lines.emplace_back("-Q 199");
    return lines;
  }

  [[nodiscard]] bool asks_for_gpus(const std::string& directive) const override {
    return holds<std::string>(words(directive), "-gpu");
  }

  /// From "Job <123> is submitted to ...".
  [[nodiscard]] std::string submitted_id(const std::string& line) const override {
    return line.starts_with("Job <") ? line.substr(5, line.find('>') - 5) : "";
  }
};

}  // namespace

const Backend& lsf_backend() {
  static const Lsf lsf;
  return lsf;
}

}  // namespace gpuseat::scheduler
