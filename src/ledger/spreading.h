#pragma once

#include "ledger/ledger.h"
#include "placement/plan.h"

/// How launches that reserve nothing keep out of each other's way. No I/O. `others` are the ledger's users,
/// without the launch itself and what it runs inside.
namespace gpuseat::ledger {

/// False for tiles, which --exclude-gpus cannot name one by one.
bool can_leave_out_cards(const Plan& plan);

/// What to leave out of the plan that a launch would have alone: reserved cards while others remain, and the
/// busier cards and cores where it needs only some.
Narrowing keep_apart(const Plan& alone, const Entries& others);

/// The launch's entry, without who and when.
Entry entry_for(const Plan& plan);

/// Where the launch could not keep apart: reserved cards, and cards that it time-slices with another of its
/// user's.
Warnings clashes(const Entry& own, const Entries& others);

/// One card's worth of a batch, or with --gpus-per-rank a set of cards.
struct Unit {
  Strings cards;  ///< none on a node without GPUs
  IdSet cpus;
  int batches = 1;  ///< that share it
  bool operator==(const Unit&) const = default;
};

/// The units that a batch is to use now, of those that it could. Every batch works out the same division.
/// `own.cards` has the first card of each unit.
std::vector<Unit> divide_among_batches(const Entry& own, std::vector<Unit> units, const Entries& others,
                                       const Node& node);

}  // namespace gpuseat::ledger
