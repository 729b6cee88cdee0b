#pragma once

#include "ledger/ledger.h"

/// How an administrator cancels another user's request. Only root can write to that, so a notice beside it
/// tells whoever keeps it. The notice's owner or group shows the right to.
namespace gpuseat::ledger {

/// The notice, for as long as this lives.
class Cancellation {
 public:
  /// Throws unless this user is root, or in the request's admin group.
  Cancellation(const Ledger& ledger, const Entry& request);
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation();

 private:
  std::string path_;
};

/// Between a guard's looks for a notice, where the site names an admin group.
inline constexpr double kNoticeSeconds = 1;

/// The ids that there are notices for, by right or not.
Strings ids_with_notice(const Ledger& ledger);
/// The administrator who has cancelled it, if one has.
std::optional<uid_t> canceller_of(const Ledger& ledger, const Entry& request);
/// This process's, with the primary one.
std::vector<gid_t> own_groups();

}  // namespace gpuseat::ledger
