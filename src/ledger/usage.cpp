#include "ledger/usage.h"

namespace gpuseat::ledger {

void Usage::add(const Tenure& tenure) {
  const double hours =
      (std::min(tenure.end, until_) - std::max(tenure.start, since_)) / 3600 * tenure.fraction;
  if (hours <= 0) return;
  const auto user = grouping_ == Grouping::kGpu ? std::nullopt : std::optional(tenure.user);
  const std::string name = grouping_ == Grouping::kUser  ? ""
                           : grouping_ == Grouping::kGpu ? tenure.gpu
                                                         : tenure.job;
  for (UsageRow* row : {&rows_.try_emplace({user, name}, UsageRow{user, name}).first->second, &total_}) {
    row->hours += hours;
    row->background_hours += tenure.background ? hours : 0;
    row->lent_hours += hours * std::clamp(tenure.lent_seconds / (tenure.end - tenure.start), 0.0, 1.0);
    row->measured_hours += tenure.busy ? hours : 0;
    row->busy_hours += hours * tenure.busy.value_or(0) / 100;
  }
}

std::vector<UsageRow> Usage::rows() const {
  std::vector<UsageRow> sorted;
  sorted.reserve(rows_.size());
  for (const auto& [key, row] : rows_) sorted.push_back(row);
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const UsageRow& one, const UsageRow& other) { return one.hours > other.hours; });
  return sorted;
}

}  // namespace gpuseat::ledger
