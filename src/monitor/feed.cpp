#include "monitor/feed.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "os/files.h"
#include "os/spawn.h"
#include "scheduler/backend.h"

namespace gpuseat::monitor {
namespace {

class LocalFeed : public Feed {
 public:
  LocalFeed(GpuWatcher watcher, double interval)
      : watcher_(std::move(watcher)), interval_(interval), due_(os::Deadline::after(interval)) {}

  std::optional<std::vector<Snapshot>> next(const os::Deadline& deadline) override {
    ::poll(nullptr, 0, std::min(due_.left_ms(), deadline.left_ms()));
    if (!due_.passed()) return std::nullopt;
    std::vector snapshots{watcher_.look()};
    // From the look's end, since GPM wants a full tenth of a second between samples.
    due_ = os::Deadline::after(interval_);
    return snapshots;
  }

 private:
  GpuWatcher watcher_;
  double interval_;
  os::Deadline due_;
};

/// Keeps the nodes in the order of their names, each once, with its GPUs in theirs.
void merge(std::vector<Snapshot>& nodes, const Snapshot& part) {
  auto node = std::find_if(nodes.begin(), nodes.end(), [&](const Snapshot& one) {
    return std::pair(one.host.size(), one.host) >= std::pair(part.host.size(), part.host);
  });
  if (node == nodes.end() || node->host != part.host)
    node = nodes.insert(node, {part.host, part.time, {}, part.problem, part.waiters, part.ledger_problem});
  const auto order = [](const GpuView& view) {
    return std::tie(view.gpu.index, view.gpu.part, view.gpu.uuid);
  };
  for (const GpuView& view : part.gpus) {
    const auto place = std::find_if(node->gpus.begin(), node->gpus.end(),
                                    [&](const GpuView& one) { return order(one) >= order(view); });
    if (place == node->gpus.end() || order(*place) != order(view)) node->gpus.insert(place, view);
  }
}

class JobFeed : public Feed {
 public:
  JobFeed(const std::string& job, const Strings& arguments, double interval, const Environment& env)
      : job_(job), interval_(interval) {
    scheduler::Visit visit = scheduler::visit_job(job, env);
    senders_ = visit.tasks;
    visit.command.push_back(os::own_executable());
    append(visit.command, arguments);
    os::Pipe pipe = os::make_pipe();
    srun_ = os::fork_child([&] {
      ::setsid();
      ::prctl(PR_SET_PDEATHSIG, SIGTERM);
      os::keep_only_descriptors({-1, pipe.write_end.get(), pipe.write_end.get()});
      os::reset_signals();
      return os::execute(visit.command, visit.env);
    });
    output_ = std::move(pipe.read_end);
  }

  JobFeed(const JobFeed&) = delete;
  JobFeed& operator=(const JobFeed&) = delete;

  ~JobFeed() override {
    if (const auto srun = os::process_status(srun_)) os::signal_process(srun->id, SIGTERM);
    if (output_.read_until_closed(os::Deadline::after(5))) ::waitpid(srun_, nullptr, 0);
  }

  std::optional<std::vector<Snapshot>> next(const os::Deadline& deadline) override {
    while (!round_is_over()) {
      const int wait =
          std::min(deadline.left_ms(), heard_.empty() ? deadline.left_ms() : laggards_due_.left_ms());
      if (output_.wait_readable(os::Deadline(os::Milliseconds(wait)))) listen();
      if (ended_ || (deadline.passed() && !round_is_over())) return std::nullopt;
    }
    std::vector<Snapshot> snapshots;
    for (const auto& [sender, snapshot] : latest_) {
      const bool silent = snapshot.time < newest_ - 3 * interval_ - 2 && !holds(heard_, sender);
      merge(snapshots,
            silent ? Snapshot{snapshot.host, snapshot.time, {}, "this node no longer answers"} : snapshot);
    }
    heard_.clear();
    return snapshots;
  }

  [[nodiscard]] bool ended() const override { return ended_; }

 private:
  [[nodiscard]] bool round_is_over() const {
    return length(heard_) >= senders_ || (!heard_.empty() && laggards_due_.passed());
  }

  void listen() {
    std::array<char, 65536> buffer{};
    const ssize_t size = ::read(output_.get(), buffer.data(), buffer.size());
    if (size < 0) return;
    ended_ = size == 0;
    relay_.add({buffer.data(), static_cast<std::size_t>(size)});
    for (auto& [sender, snapshot] : relay_.take()) {
      if (heard_.empty()) laggards_due_ = os::Deadline::after(latest_.empty() ? 10 : interval_ + 0.5);
      intern(heard_, sender);
      newest_ = std::max(newest_, snapshot.time);
      latest_[sender] = std::move(snapshot);
    }
    if (ended_ && latest_.empty()) {
      throw Error(sformat("job {} cannot be shown: {}", job_, join(relay_.other_lines(), " / ")),
                  "the job must be yours, and gpuseat must have the same path on its nodes");
    }
  }

  std::string job_;
  double interval_;
  int senders_ = 1;
  pid_t srun_ = 0;
  os::Descriptor output_;
  Relay relay_;
  std::map<std::string, Snapshot> latest_;
  Strings heard_;  ///< in this round
  os::Deadline laggards_due_ = os::Deadline::after(0);
  double newest_ = 0;
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<Feed> local_feed(GpuWatcher watcher, double interval) {
  return std::make_unique<LocalFeed>(std::move(watcher), interval);
}

std::unique_ptr<Feed> job_feed(const std::string& job, const Strings& arguments, double interval,
                               const Environment& env) {
  return std::make_unique<JobFeed>(job, arguments, interval, env);
}

}  // namespace gpuseat::monitor
