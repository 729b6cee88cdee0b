#include "monitor/recorder.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <csignal>
#include <ctime>

#include "base/error.h"
#include "config/variables.h"
#include "monitor/meters.h"
#include "monitor/recording.h"
#include "monitor/rerun.h"
#include "monitor/snapshot.h"
#include "os/binding.h"
#include "os/files.h"
#include "os/runtime_directory.h"
#include "os/signals.h"
#include "os/spawn.h"
#include "topology/node_members.h"

namespace gpuseat::monitor {

struct Orders {
  Node node;
  Ints gpus;
  double start = 0;
  std::optional<double> interval;
  std::string runtime_parent;
  std::string name;  ///< of the recording
};

void members(auto& archive, Orders& orders) {
  auto& [node, gpus, start, interval, runtime_parent, name] = orders;
  archive(node, gpus, start, interval, runtime_parent, name);
}

namespace {

constexpr const char* kRoll = "recorders";
constexpr double kFirstInterval = 0.5;
constexpr double kLastInterval = 10;
/// A slow driver makes samples rarer, not the recorder busier than this part of a core.
constexpr double kMostLoad = 0.005;
constexpr std::size_t kMostNames = 20;

struct RecordedRank {
  std::string launch;
  os::ProcessId process;
  std::string name;
};

RecordedRank member_in(const std::string& line) {
  const Strings fields = words(line);
  if (fields.size() != 4) return {};
  return {fields[0], {to_int(fields[1]).value_or(0), to_uint64(fields[2]).value_or(0)}, fields[3]};
}

/// In a scheduler's job, a GPU that the options left out is paid for and idle.
Ints gpus_to_record(const launch::Launch& launch) {
  const bool scheduled = launch.job.scheduler != rank::Scheduler::kNone && !launch.who.inside_seat &&
                         !launch.env.has(launch::kReservationVariable);
  return (scheduled ? GpuAllocation{launch.plan.job_gpus} : launch.plan.allocation.gpus).positions();
}

/// Ranks that are fenced off from each other's GPUs each need a recorder.
std::string launch_key(const launch::Launch& launch, const std::string& directory) {
  const auto tag =
      launch.who.launcher == nullptr ? std::nullopt : rank::launch_tag(rank::look_around(launch.env));
  const os::ProcessId own = os::own_process();
  return digest(sformat("{} {} {}", tag ? tag->launch : sformat("{} {}", own.pid, own.started), directory,
                        launch.plan.node.gpu_labels(gpus_to_record(launch))));
}

Orders orders_for(const Node& node, const Ints& gpus, const RecordRequest& request, const Options& options) {
  const double start = wall_time();
  return {node,
          gpus,
          start,
          request.interval,
          os::absolute_path(options.runtime_parent),
          sformat("{}-{:.0f}-{}{}", replaced(replaced(os::host_name(), "/", "_"), " ", "_"), start * 1000,
                  ::getpid(), kRecordingSuffix)};
}

os::Descriptor begin_recording(const Orders& orders, const RecordRequest& request, const std::string& launch,
                               const std::string& job, const std::string& launcher = "") {
  const Strings command = config::without_env_values(request.command);
  const Heading heading{orders.start,
                        os::host_name(),
                        launch,
                        job,
                        request.kind,
                        shell_line(command),
                        command == request.command,
                        launcher,
                        request.flags};
  // `ps` shows a command only while it runs.
  const unsigned mode = command.empty() ? 0666 : 0600;
  os::Descriptor file = os::make_directories(request.directory)
                            ? os::Descriptor::open(request.directory + "/" + orders.name,
                                                   O_WRONLY | O_CREAT | O_EXCL | O_APPEND, mode)
                            : os::Descriptor();
  if (!file || !file.write_all(heading_lines(heading, orders.node, orders.gpus))) {
    throw Error(sformat("cannot record in {}: {}", quoted(request.directory), errno_text(errno)),
                "name a directory that you can write to");
  }
  return file;
}

std::string start_recorder(const launch::Launch& launch, const RecordRequest& request) {
  const Plan& plan = launch.plan;
  const Orders orders = orders_for(plan.node, gpus_to_record(launch), request, plan.options);
  const os::Descriptor file =
      begin_recording(orders, request, rank::find_world(launch.who, launch.env).launch, launch.job.name(),
                      launcher_words(launch));
  const os::Descriptor input = os::memory_file(archive::encode(orders));
  os::fork_detached([&] {
    os::keep_only_descriptors({input.get(), file.get(), -1});
    // Schedulers send these to all of a job's processes, and the job may well run on.
    os::reset_signals({SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ});
    static_cast<void>(os::set_affinity(plan.allocation.cores.pool));
    return os::execute_self({kRecorderCommand}, launch.env);
  });
  return orders.name;
}

/// A rank that still runs. Without one, the recording is over, and later ranks start another.
std::optional<os::ProcessId> running_member(const Orders& orders) {
  std::optional<os::ProcessId> found;
  os::RuntimeDirectory(orders.runtime_parent).update_lines(kRoll, [&](Strings& lines) {
    const auto ours = [&](const std::string& line) { return member_in(line).name == orders.name; };
    for (const std::string& line : lines) {
      if (!found && ours(line) && os::is_running(member_in(line).process)) found = member_in(line).process;
    }
    if (!found) std::erase_if(lines, ours);
  });
  return found;
}

class Recorder {
 public:
  Recorder(Orders orders, os::Descriptor file)
      : orders_(std::move(orders)),
        file_(std::move(file)),
        meters_(meters_for(orders_.node, orders_.gpus, Detail::kCheap)),
        said_(meters_.size()) {}

  void follow_launch() {
    os::Deadline due = next_sample(0);
    while (const auto member = running_member(orders_)) {
      for (const os::ProcessWatch watch(*member); !watch.wait(due);) due = take_sample();
    }
    finish();
  }

  void follow_node(const os::HeldSignals& endings) {
    constexpr int kLookAtFileMs = 500;
    struct stat status {};
    for (os::Deadline due = next_sample(0); ::fstat(file_.get(), &status) == 0 && status.st_nlink > 0;) {
      pollfd signal{endings.descriptor(), POLLIN, 0};
      if (::poll(&signal, 1, std::min(due.left_ms(), kLookAtFileMs)) > 0) return finish();
      if (due.passed()) due = take_sample();
    }
  }

 private:
  /// Returns when the next is due. Only the sample counts for that: waiting costs no less if samples are
  /// rarer.
  os::Deadline take_sample() {
    const std::clock_t before = std::clock();
    write(sample_lines());
    return next_sample(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
  }

  void finish() {
    // In this order, since a scheduler may be about to kill us.
    const double end = now();
    write(end_line(end));
    write(sample_lines(end));
  }

  [[nodiscard]] double now() const { return late_by_ + clock_.seconds(); }

  /// A full disk may have room again later.
  void write(std::string_view lines) const { static_cast<void>(file_.write_all(lines)); }

  [[nodiscard]] os::Deadline next_sample(double cpu_seconds) const {
    const double automatic =
        std::clamp(std::max(now() / 120, cpu_seconds / kMostLoad), kFirstInterval, kLastInterval);
    return os::Deadline::after(orders_.interval.value_or(automatic));
  }

  /// A program pins its threads early, and reading them all is not cheap: so at its 1st, 2nd, 4th... sample.
  bool is_due_a_look(const os::ProcessId& process) {
    constexpr std::size_t kMostRemembered = 4096;
    if (samples_of_.size() > kMostRemembered) samples_of_.clear();
    return std::has_single_bit(++samples_of_[process.pid]);
  }

  std::string sample_lines(std::optional<double> time = {}) {
    std::string text;
    for (std::size_t i = 0; i < meters_.size(); ++i) {
      const int at = orders_.gpus[i];
      const auto say_once = [&](const std::string& line) {
        if (holds(said_[i], line) || said_[i].size() >= kMostNames) return;
        text += said_[i].emplace_back(line);
      };
      const gpu::Reading reading = meters_[i]->read();
      if (!reading.problem.empty()) say_once(problem_line(at, reading.problem));
      GpuView view{.processes = std::vector<ProcessView>()};
      for (const gpu::Process& process : reading.processes.value_or(std::vector<gpu::Process>())) {
        const auto status =
            process.role == gpu::Role::kServer ? std::nullopt : os::process_status(process.pid);
        if (!status) continue;
        say_once(program_line(at, status->name));
        view.processes->push_back({process, status->name});
        if (is_due_a_look(status->id) && !cpus_outside_seat(process.pid).empty())
          say_once(escape_line(at, status->name));
      }
      for (const std::string& name : unlike_clients(view)) say_once(rival_line(at, name));
      text += sample_line(time.value_or(now()), at, reading.values);
    }
    return text;
  }

  Orders orders_;
  os::Stopwatch clock_;
  double late_by_ = std::max(wall_time() - orders_.start, 0.0);
  os::Descriptor file_;
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
  std::vector<Strings> said_;
  std::map<int, unsigned> samples_of_;
};

}  // namespace

std::string join_recording(const launch::Launch& launch, const RecordRequest& request) {
  const std::string directory = os::absolute_path(request.directory);
  const std::string key = launch_key(launch, directory);
  const os::ProcessId own = os::own_process();
  std::string name;
  os::RuntimeDirectory(launch.plan.options.runtime_parent).update_lines(kRoll, [&](Strings& lines) {
    const auto fellow = std::find_if(lines.begin(), lines.end(),
                                     [&](const std::string& line) { return line.starts_with(key); });
    name = fellow == lines.end() ? start_recorder(launch, request) : member_in(*fellow).name;
    // A recorder that was killed leaves its lines.
    if (fellow == lines.end())
      std::erase_if(lines, [](const std::string& line) { return !os::is_running(member_in(line).process); });
    lines.push_back(sformat("{} {} {} {}", key, own.pid, own.started, name));
  });
  return directory + "/" + name;
}

void record_node(const launch::Situation& here, const RecordRequest& request) {
  const auto [gpus, absence] = launch::gpus_to_watch(here);
  if (gpus.empty()) throw Error("there is nothing to record, since " + absence, "see `gpuseat doctor`");
  // Before the driver starts a thread of its own.
  const os::HeldSignals endings({SIGHUP, SIGINT, SIGTERM});
  const Orders orders = orders_for(here.node, gpus, request, here.options);
  Recorder(orders, begin_recording(orders, request, "", here.job.name())).follow_node(endings);
}

void add_to_recording(const std::string& path, std::string_view lines) {
  static_cast<void>(os::Descriptor::open(path, O_WRONLY | O_APPEND).write_all(lines));
}

int run_recorder() {
  const auto orders =
      archive::decode<Orders>(os::Descriptor(STDIN_FILENO).read_all(64 * os::kMebibyte).value_or(""));
  if (!orders) throw Error("only gpuseat starts a recorder", "use `gpuseat run --report DIR`");
  ::prctl(PR_SET_NAME, "gpuseat-report");
  Recorder(*orders, os::Descriptor(STDOUT_FILENO)).follow_launch();
  return 0;
}

}  // namespace gpuseat::monitor
