#pragma once

#include <set>

#include "ledger/entry.h"

namespace gpuseat::jobs {

/// A dispatcher's jobs that have no process, as the ledger would show them. No I/O.
class WaitingJobs {
 public:
  /// So many at most are in the window, besides one for each card that none of them would do with.
  static constexpr int kWindow = 8;

  /// Replaces the one with this id.
  void put(ledger::Entry job);
  void remove(const std::string& id);
  [[nodiscard]] const std::map<std::string, ledger::Entry>& all() const { return jobs_; }

  /// Those that could be next, in the order of service. Of jobs that ask for the same, only the first is:
  /// whatever the others would keep from later requests, it keeps too. One with an obstacle is not.
  [[nodiscard]] std::vector<const ledger::Entry*> window() const;

 private:
  struct ByTurn {
    bool operator()(const ledger::Entry* one, const ledger::Entry* other) const {
      return ledger::comes_before(*one, *other);
    }
  };

  std::map<std::string, ledger::Entry> jobs_;
  std::map<std::string, std::set<const ledger::Entry*, ByTurn>> by_demand_;
};

}  // namespace gpuseat::jobs
