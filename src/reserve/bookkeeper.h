#pragma once

#include "launch/launch.h"
#include "ledger/history.h"
#include "reserve/card_meters.h"

namespace gpuseat::reserve {

/// Keeps the history up to date with the cards that one request holds.
class Bookkeeper {
 public:
  /// What a reservation has had also goes into its user's tally in the ledger, if that is named.
  Bookkeeper(const std::string& directory, std::string job, CardMeters& meters,
             std::string ledger_directory = "")
      : history_(directory),
        job_(std::move(job)),
        meters_(meters),
        ledger_directory_(std::move(ledger_directory)) {}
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
    double lent_earlier = 0;  ///< in the books of a guard that was killed
  };

  static const ledger::Tenure& up_to_now(Card& card, std::optional<double> busy);
  void close(Card& card);

  ledger::HistoryWriter history_;
  std::string job_;
  CardMeters& meters_;
  std::string ledger_directory_;
  std::map<std::string, Card> cards_;
  os::Stopwatch clock_;
  os::Deadline due_ = os::Deadline::after(kShortestSeconds);
  static constexpr double kShortestSeconds = 0.5;
};

/// Starts a process that keeps the history of this one's launch, which has reserved nothing, until that ends.
void keep_books_of_launch(const launch::Launch& launch, const std::string& history_directory);

}  // namespace gpuseat::reserve
