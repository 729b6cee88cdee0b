#pragma once

#include "ledger/history.h"
#include "reserve/card_meters.h"

namespace gpuseat::reserve {

/// Keeps the history up to date with the cards that one request holds.
class Bookkeeper {
 public:
  Bookkeeper(const std::string& directory, std::string job, CardMeters& meters)
      : history_(directory), job_(std::move(job)), meters_(meters) {}
  Bookkeeper(const Bookkeeper&) = delete;
  Bookkeeper& operator=(const Bookkeeper&) = delete;
  ~Bookkeeper();

  /// Call it whenever the request's cards have changed, and when due() has passed.
  void follow(const ledger::Entry& request);
  [[nodiscard]] const os::Deadline& due() const { return due_; }

 private:
  struct Card {
    ledger::Tenure tenure;
    os::Stopwatch held = {};
    double measured_seconds = 0;
  };

  static const ledger::Tenure& up_to_now(Card& card, std::optional<double> busy);

  ledger::HistoryWriter history_;
  std::string job_;
  CardMeters& meters_;
  std::map<std::string, Card> cards_;
  os::Stopwatch clock_;
  os::Deadline due_ = os::Deadline::after(kShortestSeconds);
  static constexpr double kShortestSeconds = 0.5;
};

}  // namespace gpuseat::reserve
