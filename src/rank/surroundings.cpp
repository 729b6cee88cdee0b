#include "rank/surroundings.h"

#include <unistd.h>

#include <deque>
#include <memory>

#include "base/lists.h"
#include "os/binding.h"
#include "os/files.h"

namespace gpuseat::rank {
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

}  // namespace gpuseat::rank
