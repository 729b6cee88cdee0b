// PBS Professional, OpenPBS and TORQUE.
#include <ctime>

#include "base/error.h"
#include "os/files.h"
#include "scheduler/backend.h"
#include "scheduler/pbs.h"

namespace gpuseat::scheduler {
namespace {

/// Beyond so many hosts, a question from each would flood the server.
constexpr int kMostHostsThatAsk = 64;

/// The lines of the form NAME = VALUE. qstat folds long ones, and begins the rest with a tab.
Environment assignments_in(const std::string& text) {
  Environment record;
  for (const std::string& line : split(replaced(text, "\n\t", ""), '\n')) {
    if (const auto equals = line.find('='); equals != std::string::npos)
      record.set(std::string(trim(line.substr(0, equals))), std::string(trim(line.substr(equals + 1))));
  }
  return record;
}

Environment pbs_settings(const Surroundings& around) {
  return assignments_in(
      around.read_file(around.env.find("PBS_CONF_FILE").value_or("/etc/pbs.conf")).value_or(""));
}

/// The file that PBS keeps for the job on this host, with a suffix such as ".env".
std::string job_file(const Surroundings& around, std::string_view suffix) {
  const auto read = [&](const std::string& path) { return around.read_file(path).value_or(""); };
  if (const auto node_file = around.env.find("PBS_NODEFILE")) return read(*node_file + std::string(suffix));
  // On the first host, pbsdsh's tasks do not get PBS_NODEFILE.
  const Environment settings = pbs_settings(around);
  const std::string home =
      settings.find("PBS_MOM_HOME").value_or(settings.find("PBS_HOME").value_or("/var/spool/pbs"));
  return read(sformat("{}/aux/{}{}", home, around.env.get("PBS_JOBID"), suffix));
}

/// exec_vnode has a chunk in parentheses for each entry of exec_host:
/// "(n1[0]:ngpus=1+n1[1]:ngpus=2)+(n2:ncpus=4)".
std::optional<int> gpus_in_chunks(const Environment& record, std::string_view host) {
  const Strings hosts = split(record.get("exec_host"), '+');
  const Strings chunks = split(replaced(record.get("exec_vnode"), ")+(", "\n"), '\n');
  std::optional<int> gpus;
  for (int chunk = 0; chunk < std::min(length(hosts), length(chunks)); ++chunk) {
    if (!same_host(hosts[chunk].substr(0, hosts[chunk].find_first_of(":/")), host)) continue;
    gpus = gpus.value_or(0);
    for (const std::string& resource : split(replaced(replaced(chunks[chunk], "+", ":"), ")", ""), ':')) {
      if (resource.starts_with("ngpus="))
        *gpus += std::clamp(to_int(resource.substr(6)).value_or(0), 0, IdSet::kLimit);
    }
  }
  return gpus;
}

bool asks_for(const JobRequest& request, std::string_view resource) {
  return std::ranges::any_of(request.directives, [&](const std::string& directive) {
    const Strings resources =
        words(replaced(directive.starts_with("-l") ? directive.substr(2) : "", ",", " "));
    return std::ranges::any_of(resources, [&](const std::string& one) { return one.starts_with(resource); });
  });
}

/// PBS copies the output of each job over the file.
std::string output_of(const JobRequest& request) {
  const bool shared =
      request.array > 0 && !request.output.ends_with('/') && !contains(request.output, "^array_index^");
  return plain_value(request.output + (shared ? ".^array_index^" : ""), "--output");
}

class Pbs final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {.name = "pbs",
            .queue_variable = "PBS_QUEUE",
            .variables = "PBS_ENVIRONMENT PBS_VNODENUM NCPUS",
            .submit = "qsub",
            .directive_prefix = "#PBS",
            .launcher = "mpirun",
            .first_line = "cd \"$PBS_O_WORKDIR\" || exit",
            .own_launchers = "pbsdsh",
            // qrerun is for operators. The new job is no array, and must not replace this one's output.
            .requeue = "grep -v '^#PBS -[Jo] ' \"$0\" | qsub",
            .may_only_count_gpus = true,
            .mpi_wrapper = kViaPbs};
  }

  [[nodiscard]] Remedies advice() const override {
    return {.title = "PBS", .whole_nodes = "ask for the node alone with -l place=exclhost"};
  }

  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    if (!env.has("PBS_JOBID")) return std::nullopt;
    return Job{Scheduler::kPbs, env.get("PBS_JOBID"), ""};
  }

  [[nodiscard]] std::optional<double> seconds_left(const Environment& env, const Job& job) const override {
    const Environment record =
        assignments_in(answer_of({pbs_command(look_around(env), "qstat"), "-f", job.id}, env));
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

  [[nodiscard]] std::optional<GpuCount> gpu_count(const Surroundings& around, int cards) const override {
    const Strings slots = slot_hosts(around);
    if (slots.empty()) return GpuCount{};
    const int hosts = length(distinct_hosts(slots));
    if (hosts > kMostHostsThatAsk) return std::nullopt;
    const auto read_job = [&](const std::string& answer) {
      const Environment record = assignments_in(answer);
      const auto gpus =
          hosts == 1 ? record.number("Resource_List.ngpus").value_or(0) : gpus_in_chunks(record, around.host);
      return answer.empty() || !gpus ? "" : sformat("{} {}", *gpus, record.get("Resource_List.place"));
    };
    const Strings job =
        words(around.ask({pbs_command(around, "qstat"), "-f", around.env.get("PBS_JOBID")}, read_job));
    if (job.empty()) return GpuCount{};
    const auto granted = to_int(job.front());
    if (granted >= cards || contains(job.back(), "exclhost")) return GpuCount{granted, true};

    // The site may give each job whole nodes, or not count GPUs at all.
    const auto read_node = [](const std::string& answer) {
      const Environment record = assignments_in(answer);
      return answer.empty() ? ""
                            : sformat("{} {}", record.number("resources_available.ngpus").value_or(0),
                                      record.get("state"));
    };
    const auto own =
        std::ranges::find_if(slots, [&](const std::string& host) { return same_host(host, around.host); });
    const Strings node = words(
        around.ask({pbs_command(around, "pbsnodes"), own == slots.end() ? slots.front() : *own}, read_node));
    if (granted == 0 && (node.empty() || node.front() == "0")) return std::nullopt;
    return GpuCount{granted, !node.empty() && contains(node.back(), "job-exclusive")};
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
      calls.push_back(
          {{os::own_executable(), std::string(kViaPbs), "pbsdsh", "-n", std::to_string(host.second), "--"},
           around.env});
    }
    return calls;
  }

  void adapt(JobRequest& request, const Environment& /*env*/) const override {
    if (!asks_for(request, "place=")) return;
    if (request.exclusive && !request.exclusive_for_safety)
      throw Error("--exclusive cannot go with a directive for the job's place",
                  "add :exclhost to that directive");
    request.exclusive = request.exclusive_for_safety = false;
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
    if (asks_for(request, "mem="))
      throw Error("PBS refuses a directive for memory outside the chunk", "ask for memory with --host-mem");
    Strings lines{"-N " + request.name,
                  sformat("-l select={}:ncpus={}:mpiprocs={}{}{}", request.nodes, request.cores_per_node(),
                          request.ranks_per_node, in_chunk ? ":" + gpus : "",
                          request.host_mib > 0 ? sformat(":mem={}mb", request.host_mib) : ""),
                  in_chunk ? "" : gpus};
    if (!asks_for(request, "place="))
      lines.emplace_back(request.exclusive ? "-l place=scatter:exclhost" : "-l place=scatter");
    append(lines, {"-l walltime=" + clock_time(request.seconds), "-j oe"});
    if (!request.queue.empty()) lines.push_back("-q " + plain_value(request.queue, "--queue"));
    if (!request.account.empty()) lines.push_back("-A " + plain_value(request.account, "--account"));
    if (!request.output.empty()) lines.push_back("-o " + output_of(request));
    if (request.array == 0) return lines;
    // PBS refuses a range of one number, and an array that may not be rerun.
    append(lines, {request.array == 1
                       ? sformat("-J {}-{}:2", request.first_index, request.first_index + 1)
                       : sformat("-J {}-{}{}", request.first_index, request.last_index(), request.throttle()),
                   "-r y"});
    return lines;
  }
};

}  // namespace

std::string pbs_command(const Surroundings& around, const std::string& name) {
  const auto prefix =
      os::find_program(name, around.env.get("PATH")) ? std::nullopt : pbs_settings(around).find("PBS_EXEC");
  return prefix ? sformat("{}/bin/{}", *prefix, name) : name;
}

const Backend& pbs_backend() {
  static const Pbs pbs;
  return pbs;
}

}  // namespace gpuseat::scheduler
