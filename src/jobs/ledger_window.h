#pragma once

#include "jobs/waiting_jobs.h"
#include "ledger/backlog.h"
#include "ledger/own_request.h"
#include "ledger/watch.h"

namespace gpuseat::jobs {

/// Keeps a dispatcher's waiting jobs in the queue: those of the window as requests, and all in a backlog.
class LedgerWindow {
 public:
  /// `on_failure` hears of a job that the ledger would not take, which is tried again with each publish().
  using OnFailure = std::function<void(const std::string& id, const Error&)>;
  LedgerWindow(const std::string& ledger_directory, std::string backlog_directory, OnFailure on_failure)
      : ledger_(ledger_directory),
        backlog_directory_(std::move(backlog_directory)),
        on_failure_(std::move(on_failure)) {}

  void put(ledger::Entry job);
  void remove(const std::string& id);
  [[nodiscard]] const std::map<std::string, ledger::Entry>& waiting() const { return jobs_.all(); }
  /// Brings the ledger up to date, and puts back what a cleaner has removed.
  void publish();

  /// The first job whose turn it is. `starting` are the dispatcher's jobs that have a process.
  std::optional<std::string> next(const Strings& starting, bool has_free_core);
  /// How many of those still wait, as next() has found them.
  [[nodiscard]] int waiting_with_process() const { return waiting_with_process_; }
  /// Takes a job out, and returns its request's file for its guard. The job after it is in the ledger by
  /// then.
  os::Descriptor hand_over(const std::string& id);
  /// The waiting jobs that an administrator has cancelled, and who that was.
  [[nodiscard]] std::map<std::string, uid_t> cancelled() const;
  /// Until something that next() went by has changed, or a descriptor is readable.
  void wait(const Ints& descriptors, double seconds);
  /// Removes what a killed process has left under this id.
  void sweep(const std::string& id) const;

 private:
  bool enter(const ledger::Entry& job);
  void update_backlog(const std::function<void(ledger::Backlog&)>& change);

  ledger::Ledger ledger_;
  std::string backlog_directory_;
  OnFailure on_failure_;
  os::ProcessId process_ = os::own_process();
  ledger::Watch watch_{ledger_};
  WaitingJobs jobs_;
  std::map<std::string, ledger::OwnRequest> requests_;
  std::optional<ledger::Backlog> backlog_;
  os::Deadline next_backlog_ = os::Deadline::after(0);
  std::map<std::string, ledger::Entry> watched_;
  int waiting_with_process_ = 0;
};

}  // namespace gpuseat::jobs
