#pragma once

#include "cli/command.h"
#include "launch/neighbours.h"
#include "reserve/reservation.h"

namespace gpuseat::cli {

/// Seats that this process holds for another, so that the other can give them back without ending.
class Hold {
 public:
  /// Waits for the reservation, if one is asked for, and for MPS. `for_workers` plans a pool's seats in place
  /// of the caller's own.
  Hold(const Invocation& call, bool for_workers);

  [[nodiscard]] const launch::Launch& launch() const { return launch_; }
  /// Empty if nothing was reserved.
  [[nodiscard]] const std::string& reservation_id() const { return reservation_id_; }

 private:
  std::optional<reserve::Reservation> reservation_;
  std::string reservation_id_;
  launch::LedgerEntry entry_;
  launch::Launch launch_;
};

/// Returns when the ledger has lost a reservation whose holder has ended, or after a short while.
void await_release(const std::string& ledger_directory, const std::string& id);

}  // namespace gpuseat::cli
