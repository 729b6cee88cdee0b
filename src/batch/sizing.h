#pragma once

#include "admit/admit.h"
#include "batch/options.h"

/// From what tasks and options say to what `admit` is asked. There is no I/O in here.
namespace gpuseat::batch {

/// A CUDA context, and little else.
inline constexpr std::int64_t kSmallestTaskMib = 600;

/// What the unfinished tasks come to.
struct Workload {
  int tasks = 0;
  bool states_sizes = false;
  bool shares_gpus = false;
  bool shares_within_task = false;  ///< some have several ranks on a card, or ask for a part of one

  void add(const Needs& needs);
  /// For a script, whose tasks are yet to come.
  static Workload unknown() { return {admit::kUnlimited, false, true}; }
  bool operator==(const Workload&) const = default;
};

/// A node without GPUs has one card that stands for it.
admit::Demand demand_of(const Needs& needs, const BatchOptions& options, bool has_gpus);

/// How many tasks that state no size share each card, so that `slots` run in all where some cards take fewer
/// than others.
int spread_slots(int slots, const Ints& most_on_each);

/// Why it would not fit even alone; empty if it would.
std::string why_it_never_fits(const admit::Demand& demand, const admit::Capacity& capacity, bool has_gpus);

}  // namespace gpuseat::batch
