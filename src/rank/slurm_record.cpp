#include "rank/slurm_record.h"

#include "base/lists.h"
#include "os/files.h"
#include "os/spawn.h"
#include "rank/job.h"

namespace gpuseat::rank {
namespace {

/// The pieces between commas that are outside brackets.
Strings patterns_in(std::string_view list) {
  Strings patterns(1);
  bool inside = false;
  for (const char letter : list) {
    if (letter == '[' || letter == ']') inside = letter == '[';
    if (letter == ',' && !inside) {
      patterns.emplace_back();
    } else {
      patterns.back() += letter;
    }
  }
  return patterns;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each bracket
bool pattern_names(std::string_view pattern, std::string_view host) {
  const auto open = pattern.find('[');
  const auto close = pattern.find(']');
  if (open == std::string_view::npos || close == std::string_view::npos || close < open)
    return pattern == host;
  if (!host.starts_with(pattern.substr(0, open))) return false;
  host.remove_prefix(open);
  const std::string_view digits = host.substr(0, host.find_first_not_of("0123456789"));
  const auto number = to_int(digits);
  const Strings ranges = split(pattern.substr(open + 1, close - open - 1), ',');
  const auto covers = [&](const std::string& range) {
    const Strings ends = split(range, '-');
    return number && !ends.empty() && number >= to_int(ends.front()) && number <= to_int(ends.back()) &&
           digits == sformat("{:0{}}", *number, ends.front().size());
  };
  return std::any_of(ranges.begin(), ranges.end(), covers) &&
         pattern_names(pattern.substr(close + 1), host.substr(digits.size()));
}

}  // namespace

bool host_list_names(std::string_view list, std::string_view host) {
  const Strings patterns = patterns_in(list);
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return pattern_names(pattern, host); });
}

std::optional<IdSet> gpus_in_record(std::string_view record, std::string_view node) {
  // Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:0)
  for (const std::string& line : split(record, '\n')) {
    const auto resources = line.find("GRES");
    if (!line.starts_with("Nodes=") || resources == std::string::npos ||
        !host_list_names(words(line)[0].substr(6), node))
      continue;
    IdSet gpus;
    for (const std::string& resource : split(line.substr(line.find('=', resources) + 1), ')')) {
      const auto list = resource.find("(IDX:");
      if (list == std::string::npos || !(resource.starts_with("gpu") || contains(resource, ",gpu"))) continue;
      gpus |= IdSet::from_list(resource.substr(list + 5)).value_or(IdSet());
    }
    if (!gpus.empty()) return gpus;
  }
  return std::nullopt;
}

std::optional<IdSet> ask_slurm_for_gpus(const Environment& env, const os::RuntimeDirectory* runtime) {
  const std::string job = find_job(env).id;
  const std::string host = os::host_name();
  const auto ask = [&] {
    const std::string record = os::run_helper({{"scontrol", "--details", "show", "job", job}, env},
                                              os::Deadline(os::Milliseconds(10000)))
                                   .output;
    // A launcher may have copied SLURMD_NODENAME from the first node, so the kernel's name goes first.
    const auto gpus = gpus_in_record(record, host.substr(0, host.find('.')));
    return gpus ? gpus : gpus_in_record(record, env.get("SLURMD_NODENAME"));
  };
  if (runtime == nullptr || !runtime->is_trusted()) return ask();

  // A job that is requeued keeps its id.
  const std::string key =
      digest(join({host, job, env.get("SLURM_RESTART_COUNT"), env.get("SLURM_STEP_ID")}, " "));
  std::optional<IdSet> gpus;
  runtime->update_lines("slurm-gpus", [&](Strings& lines) {
    const Strings known = filtered(lines, [&](const std::string& line) { return line.starts_with(key); });
    gpus = known.empty() ? ask() : IdSet::from_list(known.front().substr(key.size()));
    if (!known.empty()) return;
    constexpr int kRemembered = 64;
    lines.insert(lines.begin(), key + " " + gpus.value_or(IdSet()).list());
    lines.resize(std::min(length(lines), kRemembered));
  });
  return gpus && !gpus->empty() ? gpus : std::nullopt;
}

}  // namespace gpuseat::rank
