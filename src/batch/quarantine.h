#pragma once

#include <deque>

#include "batch/fault_watch.h"

namespace gpuseat::batch {

/// What each MPS daemon may be given after a fault: nothing until its tasks have gone and it has a fresh
/// server, then the suspects one by one, then any task again. Daemons go by their directories.
class Quarantine {
 public:
  void begin(const std::string& daemon, const Ints& suspects);
  [[nodiscard]] bool is_open(const std::string& daemon) const { return !wards_.contains(daemon); }
  [[nodiscard]] bool awaits_server(const std::string& daemon) const {
    return !is_open(daemon) && wards_.at(daemon).faulted;
  }
  [[nodiscard]] bool is_lost(const std::string& daemon) const {
    return !is_open(daemon) && wards_.at(daemon).lost;
  }
  [[nodiscard]] bool is_suspect(int task) const;

  /// These are for a daemon with no task on it. A lost one returns its suspects.
  Ints server_renewed(const std::string& daemon, bool usable);
  /// Opens the daemon when there is none.
  std::optional<int> next_suspect(const std::string& daemon);

  /// Whether a daemon has yet to be renewed or to try a suspect.
  [[nodiscard]] bool has_work() const;

 private:
  struct Ward {
    bool faulted = false;
    bool lost = false;
    std::deque<int> suspects;
  };
  std::map<std::string, Ward> wards_;
};

}  // namespace gpuseat::batch
