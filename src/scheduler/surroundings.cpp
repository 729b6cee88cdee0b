#include "scheduler/surroundings.h"

#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <memory>

#include "base/lists.h"
#include "os/binding.h"
#include "os/files.h"
#include "scheduler/backend.h"

namespace gpuseat::scheduler {
namespace {

/// Reads each ancestor once, when it is first asked for.
class Lineage {
 public:
  const Ancestor* at(int depth) {
    while (length(known_) <= depth && next_ > 0) {
      const auto status = os::process_status(next_);
      if (!status) break;
      known_.push_back({status->id, status->name, os::process_environment(next_), os::affinity(next_)});
      next_ = status->parent;
    }
    return depth < length(known_) ? &known_[depth] : nullptr;
  }

 private:
  std::deque<Ancestor> known_;
  pid_t next_ = ::getppid();
};

/// A failure holds only for the ranks that waited for it, each of which would else wait for its own in turn.
std::string remembered(const os::RuntimeDirectory& runtime, const std::string& key,
                       const std::function<std::string()>& ask) {
  constexpr int kRemembered = 64;
  const double began = os::wall_time();
  std::string answer;
  runtime.update_lines("scheduler-answers", [&](Strings& lines) {
    const auto known = [&](const std::string& start) {
      const auto line = std::ranges::find_if(lines, [&](const auto& one) { return one.starts_with(start); });
      return line == lines.end() ? "" : std::string(trim(line->substr(start.size())));
    };
    answer = known(key);
    if (!answer.empty() || to_double(known("failed " + key)).value_or(0) > began) return;
    answer = ask();
    lines.insert(lines.begin(),
                 answer.empty() ? sformat("failed {} {:.6f}", key, os::wall_time()) : key + " " + answer);
    lines.resize(std::min(length(lines), kRemembered));
  });
  return answer;
}

}  // namespace

Surroundings look_around(const Environment& env) {
  Surroundings around;
  around.env = env;
  around.host = os::host_name();
  around.ancestor = [lineage = std::make_shared<Lineage>()](int depth) { return lineage->at(depth); };
  around.read_file = [](const std::string& path) -> std::optional<std::string> {
    const auto text = os::read_file(path, 64 * os::kMebibyte);
    return text ? std::optional(without_bom_and_cr(*text)) : std::nullopt;
  };
  around.has_terminal = [] {
    return static_cast<bool>(os::Descriptor::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY));
  };
  return around;
}

void add_confinement(Surroundings& around) {
  around.affinity = os::affinity();
  around.cpuset = os::cpuset();
  around.device = [](const std::string& path) {
    if (!os::exists(path)) return DeviceAccess::kUnknown;
    return os::device_refuses(path) ? DeviceAccess::kRefuses : DeviceAccess::kOpens;
  };
}

void allow_questions(Surroundings& around, const std::optional<os::RuntimeDirectory>& shared) {
  around.ask = [env = around.env, host = around.host, shared](const Strings& command,
                                                              const AnswerReader& read) {
    const auto ask = [&] { return read(answer_of(command, env)); };
    if (!shared || !shared->is_trusted()) return ask();
    // A Slurm job that is requeued keeps its id, each Flux instance numbers its own, and what
    // is said of a node holds for one job.
    const std::string key = digest(join({host, shell_line(command), env.get("SLURM_RESTART_COUNT"),
                                         find_job(env).step, env.get("FLUX_URI"), find_job(env).name()},
                                        " "));
    return remembered(*shared, key, ask);
  };
}

}  // namespace gpuseat::scheduler
