#pragma once

#include <functional>
#include <set>

#include "ledger/entry.h"
#include "record/log.h"

/// Who held which card when, and how busy it was. Each user has a file for each month that only they can
/// write, and it names no command. docs/developing.md has the format.
namespace gpuseat::ledger {

inline constexpr int kHistoryDays = 400;
/// Unlike the ledger's own directory, it outlasts a reboot.
inline constexpr const char* kUsualHistoryDirectory = "/var/tmp";

/// One card of one reservation.
struct Tenure {
  double start = 0;  ///< in seconds since 1970
  double end = 0;
  std::optional<double> busy = {};  ///< the mean utilisation, in percent
  double fraction = 1;
  std::string gpu = {};
  std::string job = {};  ///< the scheduler's job, else the request's id
  std::string id = {};   ///< tells its records from those of other tenures
  uid_t user = 0;
  std::string boot = {};
  bool background = false;
  double lent_seconds = 0;
};

/// Adds one reservation to this user's history. A history that cannot be written stops nothing.
class HistoryWriter {
 public:
  explicit HistoryWriter(std::string directory) : directory_(std::move(directory)) {}

  /// How it stands so far, so that a crash loses only the time since. These records go into a file of the
  /// reservation's own, which is removed once the month's file has all of its tenures.
  void add_running(const Tenure& tenure);
  void add_ended(const Tenure& tenure);

 private:
  std::string directory_;
  std::string running_path_;
  std::optional<record::Log> running_;
  std::set<std::string> running_ids_;
};

/// Visits this machine's tenures that end after `since`: those of its host name, and those from a boot that
/// it has had, as a container's are. Returns what had to be passed over, for the user.
Strings read_history(const std::string& directory, double since,
                     const std::function<void(const Tenure&)>& visit);

}  // namespace gpuseat::ledger
