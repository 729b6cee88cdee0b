#pragma once

#include "launch/say.h"
#include "reserve/suspension.h"
#include "reserve/waiting.h"

namespace gpuseat::reserve {

/// Offers an idle holder's cards to background work, parks its program for one that takes them, and brings
/// the program back at its next call to the driver. The program's processes run on meanwhile.
class Lender {
 public:
  /// If the gate is closed, a killed guard has left the program parked, and it is brought back.
  Lender(const Queueing& queueing, Suspension& suspension, const meter::Gate& gate, exec::Tree& tree,
         double idle_seconds, launch::Say say);

  /// Does what is due. With `is_wanted` it offers nothing, and brings the program back.
  void advance(bool is_wanted);
  [[nodiscard]] os::Deadline next_step() const;
  /// Whether the program's calls wait.
  [[nodiscard]] bool is_away() const { return gate_.is_closed(); }

 private:
  void announce(ledger::Loan loan);
  [[nodiscard]] bool is_at_rest();
  void offer();
  void park_if_asked();
  [[nodiscard]] bool loan_has_ended();
  void come_back();
  /// For a while.
  void refuse(const Error& why);
  void say_once(const std::string& warning);

  Queueing queueing_;
  const ledger::Entry& own_;
  Suspension& suspension_;
  const meter::Gate& gate_;
  exec::Tree& tree_;
  double idle_seconds_;
  launch::Say say_;
  os::Stopwatch idle_;
  os::Stopwatch unborrowed_;
  os::Deadline next_try_ = os::Deadline::after(0);
  os::Deadline next_check_ = os::Deadline::after(0);
  std::string said_;
};

}  // namespace gpuseat::reserve
