#pragma once

#include "ledger/ledger.h"
#include "topology/node.h"

/// Whose turn it is, as admit::admit has it for the ledger's entries. No I/O.
namespace gpuseat::ledger {

/// Waiters past so many get no estimate of their start.
inline constexpr int kMostEstimated = 64;
/// A request with more rivals than this ahead of it does not backfill, so it need not read them all.
inline constexpr int kBackfillDepth = 16;

/// How a waiting request stands. Each of its cards is in one of the first three lists.
struct Standing {
  Strings held;      ///< by others, so far that it does not fit
  Strings promised;  ///< to those ahead of it
  Strings open;      ///< free, unless an outsider uses them
  /// The requests that must change before it can go on.
  std::vector<const Entry*> blockers;
  /// Whether it would have to wait even if every holder left.
  bool behind_others = false;
  /// Whether it leaves cards to another user whose turn it is. That can change without a word from a blocker.
  bool awaits_turn = false;
};

/// A waiter keeps all cards that would do for it from those behind it, so that a request for many is not
/// starved. The exceptions are a waiter for which too few cards are available, which nobody's waiting would
/// help, one that its user's caps hold back, and backfill, for which `now` is needed, in seconds since 1970.
/// `all` is in the order of service, and need not have `own`.
Standing standing_of(const Entry& own, const Entries& all, std::optional<double> now);

/// Whether `other` leaves a card once `own` has announced it: background work does for any other request, and
/// an idle holder for background work. So those do not count as its holders.
bool makes_way(const Entry& own, const Entry& other);
/// Whether the cards that it has announced or holds are too full for it, going by who is on them now or has a
/// right to be. One that is taking them then waits, and background work that holds them leaves.
bool is_crowded(const Entry& own, const Entries& all);

/// The other requests that hold a part of the card.
Entries holders_of(const std::string& card, const Entry& own, const Entries& all);

/// What stands behind a request's cards, in their order.
struct Offer {
  Node node;
  Ints gpus;
  std::vector<IdSet> cpus;  ///< that go with each whole card
};

/// The part of an offer that has these cards, in their order.
Offer offer_of(const Offer& offer, const Strings& cards);

/// What to take of the `open` cards, of which there are enough. An elastic request takes all that it may.
State choose(const Entry& own, const Strings& open, const Entries& all, const Offer& offer,
             const Entries& launches);
/// The cores that go with these cards, or with the request's part of one.
IdSet cpus_of(const Entry& own, const Strings& cards, const Entries& all, const Offer& offer);
/// Whether what this request is taking no longer fits, since another has announced the same.
bool is_contested(const Entry& own, const Entries& all, const Offer& offer);
/// The cards that an elastic holder could take besides: those that nobody holds or waits for, within its own
/// range and its user's caps.
Strings cards_to_gain(const Entry& own, const Entries& all);
struct Recall {
  int count = 0;
  Strings among = {};
};
/// The cards that an elastic holder is to give back, so that a waiter can start who has a higher priority, or
/// whose user holds less. It keeps its `count`.
Recall cards_to_give_back(const Entry& own, const Entries& all);
/// Whether some request is about to take cards, so that what is free is not yet clear.
bool is_unsettled(const Entry& own, const Entries& all, double now);

/// The order in which to cancel these, so that none starts or is skipped because another has gone: those that
/// are not in the ledger and then the waiters, each from the back, and last the holders.
Strings order_of_cancelling(Strings ids, const Entries& all);

/// The time by which each of the first waiters starts, if all use up their time limits and nobody comes whose
/// turn is earlier. One that waits for a request without a limit is left out.
std::map<std::string, double> latest_starts(const Entries& requests, double now);

/// "2 GPUs", "1 to 4 GPUs", "1/4 of a GPU" or "10240 MiB of a GPU".
std::string wanted_text(const Entry& request);
/// "1/4", "0.3" or "10240 MiB".
std::string part_text(const admit::Part& part);
/// "GPU 0,1 is held by request 1a2b3c4d".
std::string why_waiting(const Entry& own, const Entries& all);
/// The holders and the first kMostEstimated waiters: enough to say why any of a long queue waits.
Entries front_of(const Entries& all);

}  // namespace gpuseat::ledger
