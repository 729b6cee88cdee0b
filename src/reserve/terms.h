#pragma once

#include <functional>

#include "config/sources.h"
#include "ledger/entry.h"

namespace gpuseat::reserve {

/// What a call asks for, within what the site allows.
struct Terms {
  std::optional<int> count;  ///< absent without a reservation, when only the time limit can be set
  std::optional<admit::Part> part;
  std::int64_t least_memory_mib = 0;  ///< of each card
  std::string origin;                 ///< the flag, variable or line that asks for it
  std::optional<double> patience_seconds;
  std::optional<double> time_limit_seconds;
  int warn_signal = 0;
  int priority = 0;
  bool admits_other_users = false;
  Strings ignored_programs;  ///< besides a desktop's own
  std::string history_directory;
  bool can_suspend = true;  ///< false where the program is no part of the requesting process's tree
};

/// What a variable or a file asks for has been met already
/// if `inside_reservation` says so. `for_job` is what a submitted job gets if nobody gives
/// --reserve. A job can also ask for no GPU, and then has a count of 0.
Terms read_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                 const std::function<bool()>& inside_reservation, const config::Setting* for_job = nullptr);

/// These two throw unless the site allows it.
int permitted_priority(const config::Setting& asked, const std::vector<config::TableEntry>& tables);
double extended_limit(double seconds, const config::Setting& more,
                      const std::vector<config::TableEntry>& tables);

}  // namespace gpuseat::reserve
