#pragma once

#include <functional>

#include "config/sources.h"
#include "ledger/entry.h"

namespace gpuseat::reserve {

/// What a call asks for, within what the site allows.
struct Terms {
  std::optional<int> count;  ///< absent without a reservation, when only the time limit can be set
  int most = 0;              ///< of a range, whose least is `count`
  std::optional<admit::Part> part;
  std::int64_t least_memory_mib = 0;  ///< of each card
  std::string origin;                 ///< the flag, variable or line that asks for it
  std::optional<double> patience_seconds;
  std::optional<double> time_limit_seconds;
  int warn_signal = 0;
  int priority = 0;
  bool admits_other_users = false;
  ledger::Caps caps;
  std::optional<gid_t> admin_group;
  Strings ignored_programs;  ///< besides a desktop's own
  std::string history_directory;
  bool is_default = false;  ///< the amount is the site's, or that of --background alone
  bool background = false;
  std::optional<double> lend_after_seconds;
  /// The flag that asks for lending. A default gives way where lending cannot work.
  std::string lending_flag;
  /// The process that uses the cards, where that is not in the requesting process's tree.
  std::optional<os::ProcessId> card_user;
  /// A program that runs already, on the only cards that would do. It gets them at once or not at all.
  std::optional<os::ProcessId> claimant;
  bool can_suspend = true;  ///< false where the program is no part of the requesting process's tree
};

/// What a variable or a file asks for has been met already
/// if `inside_reservation` says so. `for_job` is what a submitted job gets if nobody gives
/// --reserve. A job can also ask for no GPU, and then has a count of 0.
Terms read_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                 const std::function<bool()>& inside_reservation, const config::Setting* for_job = nullptr);

/// Gives a request, which has its cards, what the terms say of it.
void write_terms(const Terms& terms, ledger::Entry& request);

/// Takes lending out of the terms, or throws if a flag asks for it.
void forgo_lending(Terms& terms, const std::string& why, const std::string& remedy = "leave it out");
/// For a reservation whose program is no part of the requesting process's tree. Throws for background work.
void forgo_suspending(Terms& terms);

/// The programs that the site says do not make a GPU busy.
Strings ignored_programs(const std::vector<config::TableEntry>& tables);

/// These two throw unless the site allows it.
int permitted_priority(const config::Setting& asked, const std::vector<config::TableEntry>& tables);
double extended_limit(double seconds, const config::Setting& more,
                      const std::vector<config::TableEntry>& tables);

}  // namespace gpuseat::reserve
