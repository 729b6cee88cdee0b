#pragma once

#include "ledger/history.h"

/// Sums over the history, with no I/O.
namespace gpuseat::ledger {

enum class Grouping { kUser, kGpu, kJob };

struct UsageRow {
  std::optional<uid_t> user;
  std::string name;  ///< of the GPU or the job
  double hours = 0;  ///< a part of a card counts for its fraction
  double measured_hours = 0;
  double busy_hours = 0;
  double background_hours = 0;  ///< of `hours`, as are the next
  double lent_hours = 0;

  /// In percent, of the hours for which it is known.
  [[nodiscard]] std::optional<double> busy() const {
    return measured_hours > 0 ? std::optional(100 * busy_hours / measured_hours) : std::nullopt;
  }
};

class Usage {
 public:
  Usage(Grouping grouping, double since, double until) : grouping_(grouping), since_(since), until_(until) {}

  /// Counts what lies within the period.
  void add(const Tenure& tenure);
  /// The most hours first.
  [[nodiscard]] std::vector<UsageRow> rows() const;
  [[nodiscard]] const UsageRow& total() const { return total_; }
  [[nodiscard]] Grouping grouping() const { return grouping_; }
  [[nodiscard]] double since() const { return since_; }
  [[nodiscard]] double until() const { return until_; }

 private:
  Grouping grouping_;
  double since_;
  double until_;
  std::map<std::pair<std::optional<uid_t>, std::string>, UsageRow> rows_;
  UsageRow total_;
};

}  // namespace gpuseat::ledger
