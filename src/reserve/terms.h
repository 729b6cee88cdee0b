#pragma once

#include <functional>

#include "config/sources.h"
#include "ledger/entry.h"

namespace gpuseat::reserve {

/// What a call asks for, within what the site allows.
struct Terms {
  std::optional<int> count;  ///< absent without a reservation, when only the time limit can be set
  std::optional<ledger::Part> part;
  std::int64_t least_memory_mib = 0;  ///< of each card
  std::string origin;                 ///< the flag, variable or line that asks for it
  std::optional<double> patience_seconds;
  std::optional<double> time_limit_seconds;
  int priority = 0;
  bool admits_other_users = false;
  Strings ignored_programs;  ///< besides a desktop's own
};

/// `groups` are the caller's, by name and by number. What a variable or a file asks for has been met already
/// if `inside_reservation` says so.
Terms read_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                 const std::function<Strings()>& groups, const std::function<bool()>& inside_reservation);

Strings own_groups();

}  // namespace gpuseat::reserve
