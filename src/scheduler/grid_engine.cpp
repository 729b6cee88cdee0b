// Sun Grid Engine and its descendants. Each site defines its own resources, so gpuseat asks qconf for them.
#include <cmath>
#include <ctime>

#include "base/error.h"
#include "base/word_list.h"
#include "os/files.h"
#include "scheduler/backend.h"

namespace gpuseat::scheduler {
namespace {

constexpr std::string_view kGpuResources = "gpu gpus ngpu ngpus num_gpu num_gpus gpu_card cuda";

/// A job's PATH need not have Grid Engine's commands.
std::string sge_command(const Environment& env, const std::string& name) {
  return os::find_program(name, env.get("SGE_BINARY_PATH")).value_or(name);
}

/// A line of `qconf -sc`.
struct Complex {
  std::string name;
  std::string type;
  std::string relation;
  std::string consumable;  ///< YES for each slot, JOB on the first host alone, HOST on each, or NO

  [[nodiscard]] bool counts_gpus() const {
    return is_listed(kGpuResources, lower(name)) && consumable != "NO";
  }
  [[nodiscard]] bool excludes() const { return relation == "EXCL"; }
  [[nodiscard]] bool is_memory() const { return name == "mem_free"; }
  [[nodiscard]] bool is_per_slot() const { return consumable == "YES"; }
};

/// Those that gpuseat has a use for.
class Complexes {
 public:
  /// From lines, or from what text() gave.
  explicit Complexes(const std::string& listing) {
    for (const std::string& line : split(replaced(listing, ";", "\n"), '\n')) {
      const Strings fields = words(line);
      if (fields.size() < 6) continue;
      const Complex one{fields[0], fields[2], fields[3], fields[5]};
      if (one.counts_gpus() || one.excludes() || one.is_memory()) all_.push_back(one);
    }
  }

  [[nodiscard]] const Complex* find(bool (Complex::*is_it)() const) const {
    const auto found = std::ranges::find_if(all_, is_it);
    return found == all_.end() ? nullptr : &*found;
  }

  [[nodiscard]] std::string text() const {
    std::string line;
    for (const Complex& one : all_)
      line += sformat("{} - {} {} - {};", one.name, one.type, one.relation, one.consumable);
    return line;
  }

 private:
  std::vector<Complex> all_;
};

/// What follows `name` on its line of a listing.
std::string entry_in(const std::string& listing, std::string_view name) {
  for (const std::string& line : split(listing, '\n')) {
    if (line.starts_with(name)) return std::string(trim(line.substr(name.size())));
  }
  return "";
}

/// From `qstat -j`: "gpu=1,h_rt=60".
std::string requests_in(const std::string& record) {
  if (record.empty()) return "";
  // Later releases write it with an underscore.
  return entry_in(replaced(record, "hard_resource_list", "hard resource_list"), "hard resource_list:") + ",";
}

Environment as_variables(const std::string& requests) {
  return Environment::from_block(replaced(requests, ",", std::string_view("\0", 1)));
}

/// The variables that Grid Engine gave the job on this host, before a launcher brought the first host's.
const Environment& on_this_host(const Surroundings& around) {
  const Ancestor* leader = job_leader(around, find_job(around.env));
  return leader == nullptr ? around.env : *leader->env;
}

bool is_further_host(const Surroundings& around) {
  const Environment& given = on_this_host(around);
  return given.get("REQNAME") == "petask" && !same_host(given.get("SGE_O_HOST"), around.host);
}

bool has_directive(const JobRequest& request, std::string_view start) {
  return std::ranges::any_of(request.directives,
                             [&](const std::string& one) { return one.starts_with(start); });
}

/// The site's first that puts just the job's slots on each of its hosts, and lets mpirun in.
std::string fitting_environment(const JobRequest& request, const Environment& env) {
  const std::string qconf = sge_command(env, "qconf");
  std::string fitting;
  for (const std::string& name : words(answer_of({qconf, "-spl"}, env))) {
    const std::string listing = answer_of({qconf, "-sp", name}, env);
    const std::string rule = entry_in(listing, "allocation_rule");
    if (request.nodes == 1 && rule == "$pe_slots") return name;
    if (fitting.empty() && to_int(rule) == request.cores_per_node() &&
        (request.nodes == 1 || entry_in(listing, "control_slaves") == "TRUE"))
      fitting = name;
  }
  if (!fitting.empty()) return fitting;
  throw Error(sformat("Grid Engine lists no parallel environment that gives {} on each host",
                      counted(request.cores_per_node(), "slot")),
              "change --ranks-per-node or --cores-per-rank to fit one of `qconf -spl`, or name one as "
              "parallel-environment in the site file");
}

std::string gpu_request_for(const JobRequest& request, const Complex* gpus) {
  if (gpus == nullptr || !request.gpu_type.empty()) {
    throw Error(gpus == nullptr ? "Grid Engine lists no resource that counts GPUs"
                                : "Grid Engine has no common way to ask for a kind of GPU",
                "write your site's request in the settings, such as gpu-request = \"-l gpu={gpus}\"");
  }
  if (gpus->consumable == "JOB" && request.nodes > 1 && !request.exclusive) {
    throw Error(sformat("Grid Engine counts the resource {} on a job's first host alone", gpus->name),
                "ask for one node, or for whole nodes with --exclusive");
  }
  const int slots = gpus->is_per_slot() ? request.cores_per_node() : 1;
  // Rounded down, or the slots together would ask for a little more than the node has.
  return sformat("-l {}={}", gpus->name, std::floor(1e6 * request.gpus_per_node / slots) / 1e6);
}

class GridEngine final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {
        .name = "sge",
        .queue_variable = "QUEUE",
        .variables = "JOB_ID SGE_TASK_ID NSLOTS NHOSTS PE SGE_BINDING SGE_HGR_gpu",
        .submit = "qsub -terse",
        .directive_prefix = "#$",
        .launcher = "mpirun",
        .requeue = "exit 99",
        .restarts_variable = "RESTARTED",
        .may_only_count_gpus = true,
        .rank_hosts = R"sh(-host "$(awk '{print $1 ":{ranks-per-node}"}' "$PE_HOSTFILE" | paste -sd,)")sh",
        .holds_own_node = false};
  }

  [[nodiscard]] Remedies advice() const override {
    return {.title = "Grid Engine", .whole_nodes = "ask for the node alone or for all of its GPUs"};
  }

  [[nodiscard]] bool is_installed(const Environment& env) const override {
    const auto qsub = os::find_program("qsub", env.get("PATH"));
    if (!qsub) return false;
    const std::string directory = qsub->substr(0, qsub->rfind('/'));
    return os::exists(directory + "/qconf") || (env.has("SGE_ROOT") && !os::exists(directory + "/pbsnodes"));
  }

  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    if (!env.has("JOB_ID") || !env.has("SGE_JOB_SPOOL_DIR")) return std::nullopt;
    const bool in_array = env.number("SGE_TASK_ID").has_value();
    return Job{Scheduler::kGridEngine, env.get("JOB_ID") + (in_array ? "." + env.get("SGE_TASK_ID") : ""),
               ""};
  }

  [[nodiscard]] std::optional<double> seconds_left(const Environment& env,
                                                   const Job& /*job*/) const override {
    const std::string qstat = sge_command(env, "qstat");
    const auto limit = clock_seconds(
        as_variables(requests_in(answer_of({qstat, "-j", env.get("JOB_ID")}, env))).get("h_rt"));
    // 2 0.5 name user r 12/31/2026 23:52:27 all.q@n1 8 [TASK]
    for (const std::string& line : split(limit ? answer_of({qstat, "-s", "r"}, env) : "", '\n')) {
      const Strings fields = words(line);
      std::tm start{.tm_isdst = -1};
      if (fields.size() < 9 || fields[0] != env.get("JOB_ID") ||
          (env.number("SGE_TASK_ID") && fields.back() != env.get("SGE_TASK_ID")) ||
          ::strptime((fields[5] + " " + fields[6]).c_str(), "%m/%d/%Y %H:%M:%S", &start) == nullptr)
        continue;
      return *limit - std::difftime(std::time(nullptr), std::mktime(&start));
    }
    return std::nullopt;
  }

  /// The file has "HOST SLOTS QUEUE CORES" for each, and only the first host need have it.
  [[nodiscard]] Strings slot_hosts(const Surroundings& around) const override {
    Strings hosts;
    for (const std::string& line :
         split(around.read_file(around.env.get("PE_HOSTFILE")).value_or(""), '\n')) {
      const Strings fields = words(line);
      const int slots = fields.size() < 2 ? 0 : to_int(fields[1]).value_or(0);
      if (slots > 0 && slots <= kMostSlots - length(hosts)) hosts.insert(hosts.end(), slots, fields[0]);
    }
    return hosts;
  }

  /// For a task of `qrsh -inherit`, NSLOTS is its host's.
  [[nodiscard]] std::optional<int> cpu_count(const Surroundings& around, bool /*copied*/) const override {
    const int listed = slots_here(slot_hosts(around), around.host);
    return listed > 0 ? listed : on_this_host(around).number("NSLOTS");
  }

  /// By -binding env.
  [[nodiscard]] IdSet listed_cpus(const Surroundings& around) const override {
    if (!around.env.has("SGE_BINDING") || is_further_host(around)) return {};
    return IdSet::from_list(join(words(around.env.get("SGE_BINDING")), ",")).value_or(IdSet());
  }

  /// By a resource map. Names such as "gpu1" may count from 0 or from 1, so only plain numbers will do.
  [[nodiscard]] IdSet listed_gpus(const Surroundings& around) const override {
    for (const std::string& name : words(kGpuResources)) {
      const auto ids = around.env.find("SGE_HGR_" + name);
      if (ids && !is_further_host(around)) return IdSet::from_list(join(words(*ids), ",")).value_or(IdSet());
    }
    return {};
  }

  /// A site's prolog sets it on the first host, and `qrsh -V` passes it on.
  [[nodiscard]] bool copied_the_mask(const Surroundings& around) const override {
    return is_further_host(around);
  }

  [[nodiscard]] std::optional<GpuCount> gpu_count(const Surroundings& around, int /*cards*/) const override {
    const std::string defined =
        around.ask({sge_command(around.env, "qconf"), "-sc"},
                   [](const std::string& listing) { return Complexes(listing).text(); });
    if (defined.empty()) return GpuCount{};
    const Complexes complexes(defined);
    const Complex* gpus = complexes.find(&Complex::counts_gpus);
    if (gpus == nullptr) return std::nullopt;
    const std::string answer =
        around.ask({sge_command(around.env, "qstat"), "-j", around.env.get("JOB_ID")}, requests_in);
    if (answer.empty()) return GpuCount{};
    const Environment requests = as_variables(answer);
    const Complex* exclusive = complexes.find(&Complex::excludes);
    const bool alone = exclusive != nullptr && is_listed("true 1", lower(requests.get(exclusive->name)));
    if (gpus->consumable == "JOB" && !alone && is_further_host(around)) return GpuCount{0};
    const double granted = to_double(requests.get(gpus->name)).value_or(0) *
                           (gpus->is_per_slot() ? cpu_count(around, false).value_or(1) : 1);
    // A part of a card is a right to one.
    return GpuCount{static_cast<int>(std::ceil(std::clamp(granted - 0.01, 0.0, double{IdSet::kLimit}))),
                    alone};
  }

  /// A task takes one of its host's slots for as long as it runs, and the script may have its own host's
  /// last.
  [[nodiscard]] std::vector<os::Helper> on_every_node(const Surroundings& around,
                                                      bool all_gpus) const override {
    const Strings slots = slot_hosts(around);
    std::vector<os::Helper> calls;
    if (!all_gpus) calls.push_back({{}, around.env});
    for (const auto& [host, first] : distinct_hosts(slots.empty() ? Strings{around.host} : slots)) {
      if (same_host(host, around.host)) continue;
      // One holds the daemons. The one that waits for them is not free again in time for mpirun.
      if (all_gpus && slots_here(slots, host) < 3) {
        throw Error(sformat("--all-nodes needs three slots on each host, and the job has fewer on {}", host),
                    "ask for more cores, or leave MPS to `gpuseat run`");
      }
      calls.push_back(
          {{sge_command(around.env, "qrsh"), "-inherit", "-nostdin", "-noshell", "-cwd", "-V", host},
           around.env});
    }
    return calls;
  }

  void adapt(JobRequest& request, const Environment& env) const override {
    const Complexes complexes(answer_of({sge_command(env, "qconf"), "-sc"}, env));
    const Complex* gpus = complexes.find(&Complex::counts_gpus);
    const Complex* exclusive = complexes.find(&Complex::excludes);
    const Complex* memory = complexes.find(&Complex::is_memory);
    // A resource map names the cards.
    if (request.exclusive_for_safety && (exclusive == nullptr || (gpus != nullptr && gpus->type == "RSMAP")))
      request.exclusive = request.exclusive_for_safety = false;
    if (request.exclusive && exclusive == nullptr)
      throw Error("Grid Engine lists no resource for whole nodes",
                  "leave out --exclusive, and ask for all of a node's GPUs and cores");
    const auto own_request = [&](const std::string& directive) { return asks_for_gpus(directive); };
    if (request.gpus_per_node > 0 && !request.gpu_request &&
        std::ranges::none_of(request.directives, own_request))
      request.gpu_request = gpu_request_for(request, gpus);
    const int slots = request.nodes * request.cores_per_node();
    if (request.parallel_environment.empty() && slots > 1 && !has_directive(request, "-pe "))
      request.parallel_environment = fitting_environment(request, env);
    if (request.exclusive) request.directives.push_back(sformat("-l {}=true", exclusive->name));
    if (request.host_mib == 0) return;
    const int parts = memory != nullptr && memory->is_per_slot() ? request.cores_per_node() : 1;
    request.directives.push_back(sformat("-l mem_free={}M", (request.host_mib + parts - 1) / parts));
  }

  [[nodiscard]] Strings directives(const JobRequest& request) const override {
    constexpr std::string_view kRefused = "\"'\\`#,:";
    if (request.name.find_first_of(" /@*?") != std::string::npos || to_int(request.name.substr(0, 1))) {
      throw Error(sformat("--name {} is not a name that Grid Engine takes", quoted(request.name)),
                  "begin with a letter, and use letters, digits and -_. only");
    }
    Strings lines{"-N " + plain_value(request.name, "--name", kRefused), "-S /bin/bash", "-cwd", "-j y"};
    if (!request.parallel_environment.empty() && !has_directive(request, "-pe "))
      lines.push_back(
          sformat("-pe {} {}", request.parallel_environment, request.nodes * request.cores_per_node()));
    append(lines, {request.gpu_request.value_or(""), "-l h_rt=" + clock_time(request.seconds)});
    if (!request.queue.empty()) lines.push_back("-q " + plain_value(request.queue, "--queue", kRefused));
    if (!request.account.empty())
      lines.push_back("-P " + plain_value(request.account, "--account", kRefused));
    if (!request.output.empty()) lines.push_back("-o " + plain_value(request.output, "--output", kRefused));
    if (request.array > 0 && request.first_index < 1)
      throw Error("Grid Engine's arrays have no index 0", "let --array begin at 1");
    if (request.array > 0) lines.push_back(sformat("-t {}-{}", request.first_index, request.last_index()));
    if (request.at_once > 0) lines.push_back(sformat("-tc {}", request.at_once));
    return lines;
  }

  [[nodiscard]] bool asks_for_gpus(const std::string& directive) const override {
    return directive.starts_with("-l") &&
           std::ranges::any_of(words(replaced(directive, ",", " ")), [](const std::string& request) {
             return is_listed(kGpuResources, lower(request.substr(0, request.find('='))));
           });
  }

  /// An array's has its range too: "12.1-5:1".
  [[nodiscard]] std::string submitted_id(const std::string& line) const override {
    return Backend::submitted_id(line).substr(0, line.find('.'));
  }
};

}  // namespace

const Backend& grid_engine_backend() {
  static const GridEngine grid_engine;
  return grid_engine;
}

}  // namespace gpuseat::scheduler
