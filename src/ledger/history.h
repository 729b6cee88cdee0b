#pragma once

#include <functional>

#include "ledger/entry.h"
#include "os/descriptor.h"

/// Who held which card when, and how busy it was. Each user has a file for each month that only they can
/// write, and it names no command. docs/formats.md has the format.
namespace gpuseat::ledger {

inline constexpr int kHistoryVersion = 1;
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
  uid_t user = 0;
};

/// Adds to this user's history. A history that cannot be written stops nothing.
class HistoryWriter {
 public:
  /// Also removes this user's files that are older than kHistoryDays.
  HistoryWriter(const std::string& directory, double now);

  /// Returns its place, for update().
  [[nodiscard]] std::optional<off_t> add(const Tenure& tenure) const;
  /// Overwrites its end and how busy it was, so that a crash loses only the time since.
  void update(off_t place, const Tenure& tenure) const;

 private:
  os::Descriptor end_;
  os::Descriptor anywhere_;
};

/// Visits this host's tenures that end after `since`. Returns what had to be passed over, for the user.
Strings read_history(const std::string& directory, double since,
                     const std::function<void(const Tenure&)>& visit);

}  // namespace gpuseat::ledger
