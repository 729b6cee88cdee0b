#pragma once

#include "ledger/entry.h"

/// How users take turns. No I/O.
namespace gpuseat::ledger {

/// GPU time counts for half after so long.
inline constexpr double kHalfLifeSeconds = 86400;
/// A request whose user has had no turn for so long goes first within its priority.
inline constexpr double kOverdueSeconds = 86400;

/// The GPU time that a user has had of late, in reservations that have ended.
struct RecentUse {
  double gpu_seconds = 0;  ///< as they counted at the moment `at`
  double at = 0;           ///< in seconds since 1970

  /// Of one card, or a fraction of it, that was held up to `end`.
  static RecentUse of(double fraction, double seconds, double end);
  RecentUse& operator+=(const RecentUse& other);
};

/// What a user's requests have taken, without those that only divide another. Background work counts apart.
struct Holdings {
  double gpus = 0;
  int requests = 0;
  double latest_start = 0;
};
Holdings holdings_of(uid_t user, const Entries& all, bool background = false);

/// What a request's place in the queue depends on.
struct Turn {
  int precedence = 0;
  uid_t user = 0;
  std::uint64_t arrival = 0;
  std::string_view id;

  static Turn of(const Entry& request) {
    return {request.precedence(), request.user, request.arrival, request.id};
  }
};

/// The order of service. Within a priority, the user who holds least goes first, then the one who has had
/// least of late, and each user's requests keep their order.
///
/// Every waiter works this out for itself, so it follows from the ledger alone. Time changes it only when a
/// request becomes overdue.
class Order {
 public:
  /// `now` and `boot` are in seconds since 1970.
  Order(const Entries& requests, const std::map<uid_t, RecentUse>& recent, double now, double boot);

  /// A smaller one goes first.
  using Key = std::tuple<int, double, double, std::uint64_t, std::string_view>;
  [[nodiscard]] Key key(const Turn& turn) const;
  void sort(Entries& requests) const;

 private:
  struct User {
    double held = 0;
    double held_in_background = 0;
    double had = -HUGE_VAL;
    double last_turn = 0;
  };

  std::map<uid_t, User> users_;
  double now_;
  double boot_;
};

}  // namespace gpuseat::ledger
