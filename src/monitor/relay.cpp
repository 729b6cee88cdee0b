#include <unistd.h>

#include "monitor/feed.h"
#include "topology/node_members.h"

namespace gpuseat::gpu {

void members(auto& archive, Process& process) {
  auto& [pid, role, memory] = process;
  archive(pid, role, memory);
}

}  // namespace gpuseat::gpu

namespace gpuseat::monitor {

void members(auto& archive, ProcessView& process) {
  auto& [on_gpu, name, rank, cpus, place, user, command, job, seconds, cpu_percent, unreserved] = process;
  archive(on_gpu, name, rank, cpus, place, user, command, job, seconds, cpu_percent, unreserved);
}

void members(auto& archive, Claim& claim) {
  auto& [id, user, pid, command, amount, gpus, since, time_limit, reason, background, lent, lent_seconds] =
      claim;
  archive(id, user, pid, command, amount, gpus, since, time_limit, reason, background, lent, lent_seconds);
}

void members(auto& archive, GpuView& view) {
  auto& [gpu, values, processes, problem, holders, waiters, idle_seconds] = view;
  archive(gpu, values, processes, problem, holders, waiters, idle_seconds);
}

void members(auto& archive, Snapshot& snapshot) {
  auto& [host, time, gpus, problem, waiters, ledger_problem] = snapshot;
  archive(host, time, gpus, problem, waiters, ledger_problem);
}

namespace {

constexpr std::string_view kMark = "gpuseat-relay";
constexpr std::string_view kEnd = "end";
constexpr std::size_t kBytesPerLine = 400;
constexpr std::size_t kOtherLinesKept = 5;

}  // namespace

std::string relayed(const Snapshot& snapshot) {
  const std::string bytes = archive::encode(snapshot);
  const std::string start = sformat("{} {}", kMark, digest(sformat("{} {}", snapshot.host, ::getpid())));
  std::string text;
  for (std::size_t first = 0; first < bytes.size(); first += kBytesPerLine) {
    text += start + " ";
    for (const unsigned char byte : bytes.substr(first, kBytesPerLine)) text += sformat("{:02x}", byte);
    text += '\n';
  }
  return text + sformat("{} {}\n", start, kEnd);
}

void Relay::add(std::string_view text) {
  unfinished_line_ += text;
  const std::size_t whole = unfinished_line_.rfind('\n') + 1;
  for (const std::string& line : split(std::string_view(unfinished_line_).substr(0, whole), '\n')) {
    if (!line.empty()) add_line(line);
  }
  unfinished_line_.erase(0, whole);
}

void Relay::add_line(const std::string& line) {
  const Strings fields = words(line);
  if (fields.size() != 3 || fields[0] != kMark) {
    other_lines_.push_back(line);
    if (other_lines_.size() > kOtherLinesKept) other_lines_.erase(other_lines_.begin());
    return;
  }
  std::string& bytes = bytes_by_sender_[fields[1]];
  if (fields[2] == kEnd) {
    if (auto snapshot = archive::decode<Snapshot>(std::exchange(bytes, "")))
      whole_[fields[1]] = std::move(*snapshot);
    return;
  }
  for (std::size_t i = 0; i < fields[2].size(); i += 2)
    bytes += static_cast<char>(to_int(fields[2].substr(i, 2), 16).value_or(0));
}

}  // namespace gpuseat::monitor
