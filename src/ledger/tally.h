#pragma once

#include "ledger/order.h"

/// Each user's RecentUse is the name of an empty file in the ledger. So a listing reads them all, and a
/// rename changes one in a single step.
namespace gpuseat::ledger {

inline constexpr std::string_view kTallyPrefix = "gpuseat-used-";

/// `names` are those in the directory that begin with kTallyPrefix.
std::map<uid_t, RecentUse> read_tallies(const std::string& directory, const Strings& names);
/// Adds to this user's. A tally that cannot be written stops nothing.
void add_to_tally(const std::string& directory, const RecentUse& more);

}  // namespace gpuseat::ledger
