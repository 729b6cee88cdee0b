#include "rank/claim.h"

#include <ctime>

#include "base/error.h"
#include "base/lists.h"
#include "os/process.h"

namespace gpuseat::rank {
namespace {

constexpr std::time_t kMemorySeconds = 600;

/// A line of the file: GROUP RANK PID STARTED TIME.
struct Claim {
  std::string group;
  int rank = -1;
  bool running = false;
  bool recent = false;
};

Claim parse_claim(const std::string& line) {
  const Strings fields = words(line);
  if (fields.size() != 5) return {};
  const auto made = static_cast<std::time_t>(to_uint64(fields[4]).value_or(0));
  return {fields[0], to_int(fields[1]).value_or(-1),
          os::is_running({to_int(fields[2]).value_or(0), to_uint64(fields[3]).value_or(0)}),
          std::time(nullptr) - made < kMemorySeconds};
}

}  // namespace

int claim_local_rank(const os::RuntimeDirectory& runtime, const std::string& group, int size) {
  const std::string key = digest(sformat("{} {}", group, size));
  const os::ProcessId self = os::own_process();
  int rank = -1;
  runtime.update_lines("claims", [&](Strings& lines) {
    Ints held;
    int last = -1;
    lines = filtered(lines, [&](const std::string& line) {
      const Claim claim = parse_claim(line);
      if (claim.group == key && claim.running) held.push_back(claim.rank);
      if (claim.group == key && (claim.running || claim.recent)) last = std::clamp(claim.rank, -1, size);
      return claim.running || claim.recent;
    });
    for (int step = size; step > 0; --step) {
      if (!holds(held, (last + step) % size)) rank = (last + step) % size;
    }
    if (rank >= 0)
      lines.push_back(sformat("{} {} {} {} {}", key, rank, self.pid, self.started, std::time(nullptr)));
  });
  if (rank < 0)
    throw Error(sformat("all {} on this node are taken", counted(size, "seat")),
                "pass a larger --local-size");
  return rank;
}

}  // namespace gpuseat::rank
