#pragma once

#include <deque>
#include <map>
#include <optional>

#include "base/lists.h"
#include "base/text.h"

namespace gpuseat::batch {

/// What each MPS daemon may be given after a fault: nothing until its tasks have gone and it has a fresh
/// server, then the suspects one by one, then any task again. Daemons go by their directories.
class Quarantine {
 public:
  void begin(const std::string& daemon, const Ints& suspects);
  [[nodiscard]] bool is_open(const std::string& daemon) const { return !states_.contains(daemon); }
  [[nodiscard]] bool awaits_server(const std::string& daemon) const {
    return !is_open(daemon) && states_.at(daemon).faulted;
  }
  [[nodiscard]] bool is_lost(const std::string& daemon) const {
    return !is_open(daemon) && states_.at(daemon).lost;
  }
  [[nodiscard]] bool is_suspect(int task) const;

  /// These are for a daemon with no task on it. A lost one returns its suspects.
  Ints server_renewed(const std::string& daemon, bool usable);
  /// Opens the daemon when there is none.
  std::optional<int> next_suspect(const std::string& daemon);
  void put_back(const std::string& daemon, int suspect) { states_.at(daemon).suspects.push_front(suspect); }

  /// Those that have yet to be renewed or to try a suspect.
  [[nodiscard]] Strings daemons() const;
  [[nodiscard]] bool has_work() const { return !daemons().empty(); }

 private:
  struct State {
    bool faulted = false;
    bool lost = false;
    std::deque<int> suspects;
  };
  std::map<std::string, State> states_;
};

}  // namespace gpuseat::batch
