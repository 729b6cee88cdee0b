#include "script/job_spec.h"

#include <array>
#include <cmath>

#include "base/pattern.h"
#include "config/options.h"
#include "programs/one_process.h"
#include "scheduler/backend.h"

namespace gpuseat::script {
namespace {

using config::OptionSpec;
using config::Setting;
using config::Settings;
using enum OptionSpec::Reach;

constexpr int kMostNodes = 100000;
constexpr std::string_view kSchedulerNames = "slurm|pbs|lsf|flux|sge";
constexpr auto kOptions = std::to_array<OptionSpec>({
    {"scheduler", kSchedulerNames, "default: the site file's, else the one that is installed", kNotInFiles},
    {"nodes", "N", "default 1", kFlagOnly},
    {"ranks-per-node", "N", "default: one for each GPU", kFlagOnly},
    {"gpus-per-node", "N|TYPE:N", "default: all of a node of the queue, else 1", kFlagOnly},
    {"host-mem", "SIZE", "the memory of each node, such as 64G (default: the scheduler's)", kFlagOnly},
    {"exclusive", "", "let no other job run on the nodes; --exclusive=no shares them", kFlagOnly},
    {"time", "TIME", "such as 90m, 1h30m or 24:00:00 (default 1h)", kFlagOnly},
    {"name", "NAME", "default: the program's", kFlagOnly},
    {"queue", "NAME", "queue or partition", kNotInFiles},
    {"account", "NAME", "account or project", kNotInFiles},
    {"output", "FILE", "for the job's output and errors", kFlagOnly},
    {"module", "NAME", "load this module, after the site's; may be repeated", kRepeatedFlag},
    {"directive", "TEXT", "one more directive, as the scheduler spells it; may be repeated", kRepeatedFlag},
    {"launcher", "NAME",
     "srun, mpirun, openmpi, mpich, intelmpi, mvapich, pals, jsrun, blaunch, pbsdsh, flux, ibrun, none, or a "
     "command",
     kNotInFiles},
    {"array", "N|FIRST-LAST[%M]",
     "so many jobs of this script, M at a time; those of a batch share its tasks", kFlagOnly},
    {"requeue", "", "for a batch: run the job again while tasks are left and some get done", kFlagOnly},
    config::kReportOption,
    config::kReportIntervalOption,
    {"submit", "", "submit the script and print the job's id", kFlagOnly},
});

Strings lines_of(const Setting* setting) {
  if (setting == nullptr) return {};
  for (const std::string& value : setting->values) {
    if (std::any_of(value.begin(), value.end(),
                    [](unsigned char letter) { return std::iscntrl(letter) != 0; })) {
      throw setting->refuse("has a line break or another control character", "take it out");
    }
  }
  return setting->values;
}

std::string line_of(const Settings& settings, std::string_view name) {
  return join(lines_of(settings.find(name)), " ");
}

Scheduler scheduler_in(const Setting& setting) {
  return static_cast<Scheduler>(setting.as_choice(kSchedulerNames) + 1);
}

Scheduler choose_scheduler(const Settings& settings, const Site& site, const Environment& env) {
  if (const Setting* named = settings.find("scheduler")) {
    const Setting* sites = site.defaults.find("scheduler");
    if (sites == nullptr || scheduler_in(*sites) == scheduler_in(*named)) return scheduler_in(*named);
    throw named->refuse(sformat("contradicts {} {}", sites->origin, quoted(sites->text())),
                        "leave it out, or name another file with --site");
  }
  const Scheduler around = scheduler::find_job(env).scheduler;
  if (around != Scheduler::kFlux && !scheduler::backend(around).facts().submit.empty()) return around;
  if (const Scheduler installed = scheduler::installed_scheduler(env); installed != Scheduler::kNone)
    return installed;
  throw Error("none of sbatch, qsub, bsub and flux is on PATH",
              "name the scheduler with --scheduler slurm, pbs, lsf, flux or sge");
}

Queue choose_queue(const Settings& settings, const Site& site, std::string& name) {
  if (site.queues.empty()) return {};
  if (name.empty() && site.queues.size() == 1) name = site.queues.begin()->first;
  if (site.queues.contains(name)) return site.queues.at(name);
  Strings known;
  for (const auto& queue : site.queues) known.push_back(queue.first);
  if (name.empty())
    throw Error("the site has several queues and no default",
                "pass --queue with one of " + join(known, ", "));
  throw settings.find("queue")->refuse("is not a queue of this site", "use one of " + join(known, ", "));
}

/// From "4" or "a100:4".
void choose_gpus(JobSpec& request, const Settings& settings, const Queue& queue) {
  request.gpus_per_node = std::max(queue.gpus_per_node.value_or(1), 1);
  const Setting* given = settings.find("gpus-per-node");
  if (given == nullptr) return;
  const std::string text(trim(given->text()));
  const auto colon = text.rfind(':');
  request.gpus_per_node = Setting{{text.substr(colon + 1)}, given->origin}.as_integer(0, kMostGpus);
  if (colon == std::string::npos) return;
  request.gpu_type = text.substr(0, colon);
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  if (request.gpu_type.empty() || !std::ranges::all_of(request.gpu_type, plain))
    throw given->refuse("does not name a kind of GPU", "write it as the scheduler does, such as a100:4");
}

void choose_sizes(JobSpec& request, const Settings& settings, const Queue& queue) {
  request.nodes = settings.integer("nodes", 1, kMostNodes).value_or(1);
  choose_gpus(request, settings, queue);
  const int gpus_per_rank = std::max(settings.integer("gpus-per-rank", 0, kMostGpus).value_or(1), 1);
  if (gpus_per_rank > std::max(request.gpus_per_node, 1)) {
    throw settings.find("gpus-per-rank")
        ->refuse("is more than the job's GPUs on a node", "raise --gpus-per-node");
  }
  const auto ranks = settings.integer(settings.find("ranks-per-node") != nullptr ? "ranks-per-node" : "ranks",
                                      1, kMostRanks);
  request.ranks_per_node = ranks.value_or(std::max(
      request.gpus_per_node / gpus_per_rank * settings.integer("profile-per-gpu", 1, kMostRanks).value_or(1),
      1));
  // A job that takes some of a node's GPUs takes as large a part of its cores.
  const int cores = queue.cores_per_node.value_or(0) * request.gpus_per_node /
                    std::max(queue.gpus_per_node.value_or(kMostGpus), 1);
  request.cores_per_rank = settings.integer("cores-per-rank", 1, IdSet::kLimit)
                               .value_or(std::max(cores / request.ranks_per_node, 1));
  const Setting* time = settings.find("time");
  request.seconds = static_cast<int>(std::ceil(
      time != nullptr ? time->as_seconds() : std::min(3600.0, queue.longest_seconds.value_or(3600))));
}

/// One copy on each node, with the cores of all the tasks that it runs at once.
void size_for_batch(JobSpec& request, const Settings& settings, const Settings& batch, const Queue& queue) {
  constexpr int kUsualTasksPerGpu = 4;
  const auto number = [&](const char* name) {
    return std::clamp(to_int(batch.text(name)).value_or(0), 0, kMostRanks);
  };
  const int gpus = std::max(request.gpus_per_node, 1);
  const int per_gpu = number("per-gpu") > 0
                          ? number("per-gpu")
                          : settings.integer("profile-per-gpu", 1, kMostRanks).value_or(kUsualTasksPerGpu);
  const bool counted_here = settings.find("ranks-per-node") != nullptr || settings.find("ranks") != nullptr;
  const int tasks = counted_here          ? request.ranks_per_node
                    : number("slots") > 0 ? number("slots")
                                          : per_gpu * gpus;
  const int each = std::max({number("task-cores"), number("task-ranks"), number("cores-per-rank"), 1});
  const int queues_part =
      queue.cores_per_node.value_or(0) * gpus / std::max(queue.gpus_per_node.value_or(kMostGpus), 1);
  request.ranks_per_node = 1;
  request.cores_per_rank = settings.find("cores-per-rank") != nullptr ? tasks * request.cores_per_rank
                           : queues_part > 0
                               ? queues_part
                               : std::min(tasks * each, queue.cores_per_node.value_or(IdSet::kLimit));
}

void set_up_batch(JobSpec& request, const Settings& batch) {
  for (const char* name : {"fresh", "retry-failed", "halt"}) {
    if (!batch.is_on(name) || !(request.requeues || (request.array > 0 && name != std::string("halt"))))
      continue;
    throw Error(sformat("--{} would act anew in each of several jobs, so it cannot go with {}", name,
                        request.requeues ? "--requeue" : "--array"),
                "leave it out here, and use it in a single job");
  }
  request.runs_batch = request.warns = true;
  request.command.erase(request.command.begin(), request.command.begin() + 2);
  if (request.array > 0) request.run_flags.emplace_back("--join");
  // The scheduler's commands may not answer on every node.
  if (!scheduler::backend(request.scheduler).facts().can_warn) {
    append(request.run_flags,
           {"--time-limit", sformat("{}s", std::max(request.seconds - request.warning_seconds(), 1))});
  }
}

/// From "100", "1-100" or "1-100%10".
void choose_array(JobSpec& request, const Setting& given) {
  constexpr int kMostJobs = 100000;
  const std::string text(trim(given.text()));
  const auto percent = text.find('%');
  const std::string range = text.substr(0, percent);
  const auto hyphen = range.find('-', 1);
  const auto first = hyphen == std::string::npos ? 1 : to_int(range.substr(0, hyphen));
  const auto last = to_int(range.substr(hyphen + 1));
  const auto at_once = percent == std::string::npos ? kMostJobs : to_int(text.substr(percent + 1));
  if (!(first >= 0) || !(last >= first) || *last - *first >= kMostJobs || last > 10 * kMostJobs ||
      !(at_once > 0))
    throw given.refuse(sformat("is not an array of 1 to {} jobs", kMostJobs),
                       "write it as 100, 1-100, or 1-100%10 for ten at a time");
  request.first_index = *first;
  request.array = *last - *first + 1;
  request.at_once = percent == std::string::npos ? 0 : *at_once;
}

/// A job with some of a node's GPUs takes the node alone, unless the scheduler is known to say which they
/// are.
void choose_exclusive(JobSpec& request, const Settings& settings, const Queue& queue) {
  const bool is_told = settings.find("exclusive") != nullptr || queue.exclusive;
  request.exclusive_for_safety =
      !is_told && scheduler::backend(request.scheduler).facts().may_only_count_gpus &&
      request.gpus_per_node > 0 && request.gpu_request != "" && queue.gpus_per_node != request.gpus_per_node;
  request.exclusive =
      request.exclusive_for_safety ||
      (queue.exclusive && !settings.asked("exclusive") ? *queue.exclusive : settings.is_on("exclusive"));
}

/// Copies of a program that uses all of its GPUs would each do the whole work, and write the same files.
bool wants_one_process(const Settings& settings, const Environment& env, const Strings& command) {
  for (const char* name : {"ranks-per-node", "ranks", "gpus-per-rank", "profile-per-gpu"}) {
    if (settings.asked(name) || (settings.find(name) != nullptr && settings.asked("profile"))) return false;
  }
  return programs::drives_all_its_gpus(command, config::read_options(settings).programs, env.get("PATH")) ||
         (settings.integer("nodes", 1, kMostNodes).value_or(1) == 1 &&
          programs::seems_to_lack_mpi(command, env.get("PATH")));
}

void check_limits(const JobSpec& request, const Queue& queue) {
  const auto check = [&](std::optional<int> limit, int asked, std::string_view what,
                         std::string_view options) {
    if (asked <= limit.value_or(asked)) return;
    throw Error(
        sformat("queue {} allows {} {}, and the job asks for {}", quoted(request.queue), *limit, what, asked),
        sformat("lower {}, or choose another --queue", options));
  };
  if (queue.gpus_per_node == 0 && request.gpus_per_node > 0) {
    throw Error(sformat("queue {} has no GPUs", quoted(request.queue)),
                "choose another --queue, or pass --gpus-per-node 0");
  }
  check(queue.gpus_per_node, request.gpus_per_node, "GPUs a node", "--gpus-per-node");
  check(queue.cores_per_node, request.cores_per_node(), "cores a node",
        "--ranks-per-node or --cores-per-rank");
  check(queue.most_nodes, request.nodes, "nodes", "--nodes");
  if (request.seconds <= queue.longest_seconds.value_or(request.seconds)) return;
  throw Error(sformat("queue {} allows a time of {}, and the job asks for {}", quoted(request.queue),
                      scheduler::clock_time(static_cast<int>(*queue.longest_seconds)),
                      scheduler::clock_time(request.seconds)),
              "lower --time, or choose another --queue");
}

std::optional<std::string> site_gpu_request(const GpuRequests& requests, int gpus) {
  if (requests.empty() || gpus == 0) return std::nullopt;
  if (requests.contains(gpus)) return requests.at(gpus);
  if (requests.contains(0)) return requests.at(0);
  Ints possible;
  for (const auto& request : requests) possible.push_back(request.first);
  throw Error(sformat("the site has no way to ask for {} a node", counted(gpus, "GPU")),
              "pass --gpus-per-node with one of " + join(possible, ", "));
}

/// A kind of card that the site's request has no place for must not be dropped in silence.
std::optional<std::string> filled_gpu_request(std::optional<std::string> text, const JobSpec& request) {
  if (!text) return text;
  const std::string& type = request.gpu_type;
  const auto untyped = [](const std::string& part) { return !contains(part, "{type}"); };
  if (!type.empty() && untyped(*text)) {
    throw Error(sformat("the site's gpu-request {} has no {{type}} to put {} in", quoted(*text), type),
                "give --gpus-per-node a plain number, and choose the kind with --queue or --directive");
  }
  // Without a kind, the part between colons that would name one is left out.
  if (type.empty() && text->starts_with("--")) text = replaced(*text, "{type}:", "");
  if (type.empty()) text = join(filtered(split(*text, ':'), untyped), ":");
  return filled_in(*text, {{"gpus", std::to_string(request.gpus_per_node)}, {"type", type}});
}

/// Of the letters that every scheduler takes.
std::string name_after(const std::string& program) {
  std::string name = program.substr(program.rfind('/') + 1, 15);
  std::replace_if(
      name.begin(), name.end(),
      [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-' && letter != '.'; }, '_');
  return name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0 ? "job" + name : name;
}

}  // namespace

config::OptionSpecs script_options() { return kOptions; }

JobSpec make_request(Settings settings, const Site& site, const Environment& env, const Strings& command,
                     const std::optional<Settings>& batch) {
  if (command.empty())
    throw Error("no program is named", "write it after --, as in `gpuseat script --nodes 2 -- ./app`");
  for (const char* name : {"scheduler", "launcher", "queue", "account", "time", "exclusive", "host-mem"}) {
    if (const Setting* setting = site.defaults.find(name)) settings.offer(name, *setting);
  }
  JobSpec request;
  request.scheduler = choose_scheduler(settings, site, env);
  request.queue = line_of(settings, "queue");
  const Queue queue = choose_queue(settings, site, request.queue);
  choose_sizes(request, settings, queue);
  const bool one_process = !batch && request.ranks_per_node > 1 && wants_one_process(settings, env, command);
  if (one_process) {
    request.notes.push_back(
        sformat("{} seems to drive a node's GPUs from one process, so it starts once on each node; "
                "--ranks-per-node starts more",
                quoted(command.front())));
    if (settings.find("cores-per-rank") == nullptr) request.cores_per_rank = request.cores_per_node();
    request.ranks_per_node = 1;
  }
  if (batch) size_for_batch(request, settings, *batch, queue);
  check_limits(request, queue);
  if (const Setting* array = settings.find("array")) choose_array(request, *array);
  if (const Setting* memory = settings.find("host-mem")) request.host_mib = memory->as_mebibytes();
  request.requeues = settings.is_on("requeue");
  if (request.requeues && !batch)
    throw Error("--requeue needs a batch, whose journal says whether work is left",
                "write `gpuseat batch` and its options after --");

  request.name = settings.find("name") != nullptr ? line_of(settings, "name")
                                                  : name_after(batch ? "batch" : command.front());
  request.account = line_of(settings, "account");
  request.output = line_of(settings, "output");
  request.launcher =
      queue.launcher && !settings.asked("launcher") ? *queue.launcher : line_of(settings, "launcher");
  // The site's flags are for the site's launcher.
  if (!settings.asked("launcher") || contains(request.launcher, line_of(site.defaults, "launcher")))
    request.launcher_flags = queue.launcher_flags.value_or(line_of(site.defaults, "launcher-flags"));
  if (one_process && request.nodes == 1 && !settings.asked("launcher")) request.launcher = "none";
  request.setup = lines_of(site.defaults.find("setup"));
  append(request.setup, queue.setup);
  request.gpu_request =
      filled_gpu_request(site_gpu_request(queue.gpu_requests.empty() ? site.gpu_requests : queue.gpu_requests,
                                          request.gpus_per_node),
                         request);
  if (site.defaults.find("queue-request") != nullptr && !request.queue.empty()) {
    request.queue_request = filled_in(line_of(site.defaults, "queue-request"),
                                      {{"queue", scheduler::plain_value(request.queue, "--queue")}});
  }
  request.directives = lines_of(site.defaults.find("directives"));
  append(request.directives, queue.directives);
  append(request.directives, lines_of(settings.find("directive")));
  request.forbidden = lines_of(site.defaults.find("forbidden"));
  request.module_command = line_of(site.defaults, "module-command");
  if (trim(request.module_command).empty()) request.module_command = "module load";
  request.modules = lines_of(site.defaults.find("modules"));
  for (const std::string& name : lines_of(settings.find("module"))) intern(request.modules, name);
  const Setting from_site{{request.queue, request.gpu_request.value_or(""), join(queue.directives, " "),
                           join(queue.setup, " "), request.launcher, request.launcher_flags},
                          "the site file's text"};
  lines_of(&from_site);
  request.parallel_environment = filled_in(line_of(site.defaults, "parallel-environment"),
                                           {{"cores-per-node", std::to_string(request.cores_per_node())}});
  choose_exclusive(request, settings, queue);
  const scheduler::Backend& backend = scheduler::backend(request.scheduler);
  backend.adapt(request, env);
  if (request.exclusive_for_safety) {
    request.notes.push_back(
        sformat("the job takes its nodes alone, since {} may not say which GPUs are a job's; where it does, "
                "pass --exclusive=no",
                backend.advice().title));
  }

  // The job's size is in its directives, where a "core" may be a hardware thread.
  request.run_flags = config::seat_flags(settings, {"ranks", "cores-per-rank", "local-rank", "local-size"});
  if (request.gpus_per_node == 0 && !settings.asked("gpus-per-rank"))
    append(request.run_flags, {"--gpus-per-rank", "0"});
  for (const std::string name : {"report", "report-interval"}) {
    if (settings.asked(name)) append(request.run_flags, {"--" + name, settings.text(name)});
  }
  request.command = command;
  if (batch) set_up_batch(request, *batch);
  return request;
}

}  // namespace gpuseat::script
