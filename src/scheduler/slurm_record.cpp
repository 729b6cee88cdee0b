#include "scheduler/slurm_record.h"

#include "base/lists.h"
#include "base/text.h"
#include "scheduler/backend.h"

namespace gpuseat::scheduler {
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

Ints slurm_counts(std::string_view text) {
  Ints counts;
  for (const std::string& run : split(text, ',')) {
    const auto open = run.find("(x");
    const auto count = to_int(run.substr(0, open));
    std::optional<int> times = 1;
    if (open != std::string::npos)
      times = run.ends_with(')') ? to_int(run.substr(open + 2, run.size() - open - 3)) : 0;
    if (count.value_or(-1) < 0 || !times || *times < 1 || *times > kMostSlots - length(counts)) return {};
    counts.insert(counts.end(), *times, *count);
  }
  return counts;
}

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

}  // namespace gpuseat::scheduler
