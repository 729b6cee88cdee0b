// PBS Professional, OpenPBS and TORQUE.
#include <ctime>

#include "base/error.h"
#include "scheduler/backend.h"

namespace gpuseat::scheduler {
namespace {

/// The lines of the form NAME = VALUE.
Environment assignments_in(std::string_view text) {
  Environment record;
  for (const std::string& line : split(text, '\n')) {
    if (const Strings sides = split(line, '='); sides.size() == 2) record.set(sides[0], sides[1]);
  }
  return record;
}

/// The file that PBS keeps for the job on this host, with a suffix such as ".env".
std::string job_file(const Surroundings& around, std::string_view suffix) {
  const auto read = [&](const std::string& path) { return around.read_file(path).value_or(""); };
  if (const auto node_file = around.env.find("PBS_NODEFILE")) return read(*node_file + std::string(suffix));
  // pbsdsh's tasks do not get PBS_NODEFILE.
  const Environment settings =
      assignments_in(read(around.env.find("PBS_CONF_FILE").value_or("/etc/pbs.conf")));
  const std::string home =
      settings.find("PBS_MOM_HOME").value_or(settings.find("PBS_HOME").value_or("/var/spool/pbs"));
  return read(sformat("{}/aux/{}{}", home, around.env.get("PBS_JOBID"), suffix));
}

class Pbs final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {"pbs", "PBS_QUEUE", "PBS_ENVIRONMENT PBS_VNODENUM NCPUS", "qsub", "#PBS", "mpirun",
            "cd \"$PBS_O_WORKDIR\" || exit", "pbsdsh",
            // qrerun is for operators, and one job of an array must not submit the whole array.
            "grep -v '^#PBS -J' \"$0\" | qsub"};
  }

  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    if (!env.has("PBS_JOBID")) return std::nullopt;
    return Job{Scheduler::kPbs, env.get("PBS_JOBID"), ""};
  }

  [[nodiscard]] std::optional<double> seconds_left(const Environment& env, const Job& job) const override {
    const Environment record = assignments_in(answer_of({"qstat", "-f", job.id}, env));
    const auto limit = clock_seconds(record.get("Resource_List.walltime"));
    // The server hears of the time used only every two minutes, so the start is the better guide.
    std::tm start{.tm_isdst = -1};
    const bool has_start = ::strptime(record.get("stime").c_str(), "%a %b %d %H:%M:%S %Y", &start) != nullptr;
    const double used = std::max(has_start ? std::difftime(std::time(nullptr), std::mktime(&start)) : 0,
                                 clock_seconds(record.get("resources_used.walltime")).value_or(0));
    return limit ? std::optional(*limit - used) : std::nullopt;
  }

  [[nodiscard]] Strings slot_hosts(const Surroundings& around) const override {
    return words(job_file(around, ""));
  }

  [[nodiscard]] std::optional<int> cpu_count(const Surroundings& around, bool /*copied*/) const override {
    return around.env.number("NCPUS");
  }

  /// A host may have several chunks.
  [[nodiscard]] bool counts_all_cpus() const override { return false; }

  /// To a whole chunk's cores, whatever mpiprocs is.
  [[nodiscard]] bool set_the_threads(const Environment& env) const override {
    return env.get("OMP_NUM_THREADS") == env.get("NCPUS");
  }

  /// TORQUE's file has a line such as "node7-gpu2" for each.
  [[nodiscard]] IdSet listed_gpus(const Surroundings& around) const override {
    IdSet gpus;
    if (!around.env.has("PBS_GPUFILE")) return gpus;
    for (const std::string& entry : words(around.read_file(around.env.get("PBS_GPUFILE")).value_or(""))) {
      const auto cut = entry.rfind("-gpu");
      if (cut != std::string::npos && same_host(entry.substr(0, cut), around.host))
        gpus |= IdSet::from_list(entry.substr(cut + 4)).value_or(IdSet());
    }
    return gpus;
  }

  /// Only for a job of one host: the record has the whole job's, and a large job would flood the server.
  [[nodiscard]] std::optional<int> gpu_count(const Surroundings& around) const override {
    const Strings hosts = slot_hosts(around);
    if (hosts.empty() || distinct_hosts(hosts).size() > 1) return std::nullopt;
    const auto read = [](const std::string& answer) {
      return answer.empty() ? "" : assignments_in(answer).find("Resource_List.ngpus").value_or("0");
    };
    const auto count = to_int(around.ask({"qstat", "-f", around.env.get("PBS_JOBID")}, read));
    return count > 0 ? count : std::nullopt;
  }

  [[nodiscard]] Environment host_variables(const Surroundings& around) const override {
    std::string lines = job_file(around, ".env");
    std::replace(lines.begin(), lines.end(), '\n', '\0');
    return Environment::from_block(lines);
  }

  [[nodiscard]] std::vector<os::Helper> on_every_node(const Surroundings& around,
                                                      bool /*all_gpus*/) const override {
    std::vector<os::Helper> calls;
    for (const auto& host : distinct_hosts(slot_hosts(around))) {
      // pbsdsh passes on none of the script's variables.
      calls.push_back(
          {{"pbsdsh", "-n", std::to_string(host.second), "--", "/usr/bin/env",
            "PATH=" + around.env.get("PATH"), "LD_LIBRARY_PATH=" + around.env.get("LD_LIBRARY_PATH")},
           around.env});
    }
    return calls;
  }

  /// pbsdsh exits with 0 whatever became of its task.
  [[nodiscard]] bool tells_of_failure(std::string_view output) const override {
    return (contains(output, ": task 0x") && contains(output, " exit status ")) ||
           contains(output, " on spawn");
  }

  [[nodiscard]] Strings directives(const JobRequest& request) const override {
    const auto allowed = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || contains("-_+.", std::string(1, static_cast<char>(letter)));
    };
    if (!std::all_of(request.name.begin(), request.name.end(), allowed)) {
      throw Error(sformat("--name {} is not a name that PBS takes", quoted(request.name)),
                  "use letters, digits and -_+. only");
    }
    if (!request.gpu_type.empty() && !request.gpu_request) {
      throw Error("PBS has no common way to ask for a kind of GPU",
                  "write your site's in the settings, as gpu-request = \"ngpus={gpus}:gpu_model={type}\"");
    }
    // A site's request is an option of its own if it looks like one, and a resource of each chunk otherwise.
    const std::string gpus = request.gpus_per_node == 0
                                 ? ""
                                 : request.gpu_request.value_or(sformat("ngpus={}", request.gpus_per_node));
    const bool in_chunk = !gpus.empty() && !gpus.starts_with('-');
    Strings lines{"-N " + request.name,
                  sformat("-l select={}:ncpus={}:mpiprocs={}{}", request.nodes,
                          request.ranks_per_node * request.cores_per_rank, request.ranks_per_node,
                          in_chunk ? ":" + gpus : ""),
                  in_chunk ? "" : gpus,
                  "-l place=scatter",
                  "-l walltime=" + clock_time(request.seconds),
                  "-j oe"};
    if (!request.queue.empty()) lines.push_back("-q " + plain_value(request.queue, "--queue"));
    if (!request.account.empty()) lines.push_back("-A " + plain_value(request.account, "--account"));
    if (!request.output.empty()) lines.push_back("-o " + plain_value(request.output, "--output"));
    // PBS refuses an array of one, and one that may not be rerun.
    if (request.array > 1) append(lines, {sformat("-J 1-{}", request.array), "-r y"});
    return lines;
  }
};

}  // namespace

const Backend& pbs_backend() {
  static const Pbs pbs;
  return pbs;
}

}  // namespace gpuseat::scheduler
