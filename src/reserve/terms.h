#pragma once

#include <functional>

#include "config/sources.h"

namespace gpuseat::reserve {

/// What a call asks for, within what the site allows.
struct Terms {
  std::optional<int> count;  ///< absent without --reserve, when only the time limit can be set
  std::optional<double> patience_seconds;
  std::optional<double> time_limit_seconds;
  int priority = 0;
  std::string directory;
};

/// `groups` are the caller's, by name and by number.
Terms read_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                 const std::function<Strings()>& groups);

Strings own_groups();

}  // namespace gpuseat::reserve
