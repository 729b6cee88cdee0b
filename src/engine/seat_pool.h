#pragma once

#include <set>

#include "admit/admit.h"
#include "exec/program.h"
#include "gpu/nvidia.h"
#include "launch/neighbours.h"

namespace gpuseat::engine {

using launch::Launch;

/// The cards and cores of a node that tasks are seated on, which can change while they sit there. A "card"
/// here is a GPU, or with --gpus-per-rank a set of them, and goes by its first GPU; a node without GPUs has
/// the one card 0.
class SeatPool {
 public:
  /// Plans for one seat on each card that nobody has reserved, and starts nothing. A pool of kind kBatch also
  /// leaves other batches their part. With `held`, it begins with all cards dropped but those of these names.
  SeatPool(Options options, const Environment& env, ledger::Kind kind, const Strings& command,
           const Strings& held = {});

  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] const Plan& plan() const { return launch_.plan; }
  [[nodiscard]] bool has_gpus() const { return !whole_.plan.seats.front().gpus.empty(); }
  /// Those that it uses now.
  [[nodiscard]] const Ints& cards() const { return cards_; }
  [[nodiscard]] int card_count() const { return length(cards_); }
  [[nodiscard]] bool leaves_cards_out() const { return cards_.size() < all_units_.size(); }
  [[nodiscard]] int cores() const;
  /// How many processes on each card get cores of their own.
  [[nodiscard]] int seats_by_cores(const Options& options) const;
  /// How many on each card MPS takes; no limit where it is not used.
  [[nodiscard]] int client_limit() const;
  /// MPS counts contexts, so that limit falls where each process has several. It never rises again.
  void expect_contexts(int each) { contexts_each_ = std::max(contexts_each_, each); }
  /// After MPS turned a process away when this many were on its card.
  void lower_client_limit(int processes) { expect_contexts(client_limit() * contexts_each_ / processes + 1); }
  /// Whether more processes than cores can pay, since they will be MPS clients that yield while they wait.
  [[nodiscard]] bool can_pass_cores(const Options& options) const;
  /// The most processes on a card that its cores are worth trying with.
  [[nodiscard]] int most_by_cores(const Options& options) const;
  /// The shares that are safe on all its cards, largest first.
  [[nodiscard]] Ints safe_shares() const;
  /// The GPUs of all cards that it began with.
  [[nodiscard]] Ints all_gpus() const { return whole_.plan.allocation.gpus.positions(); }
  /// When the pool got the card, if that is known.
  [[nodiscard]] std::optional<std::int64_t> free_mib(int card) const;
  /// How many tasks of this size fit on the card beside what was there at the start, if that is known.
  [[nodiscard]] std::optional<int> fitting(int card, std::int64_t task_mib) const;
  /// The memory that a task takes now, on the card where that is most. An empty card counts as having one.
  [[nodiscard]] std::int64_t memory_per_task() const;
  [[nodiscard]] bool is_lost(int card) const;
  /// Whether the ledger has another of this user's launches on the card that may use the same MPS daemon.
  [[nodiscard]] bool has_mps_neighbours(int card) const;

  /// Reads the ledger again. True if the cards or cores have changed, which takes effect at the next
  /// arrange().
  bool look_at_ledger();
  /// Leaves a card out from the next arrange() on, and gives it no task till then. False for the last one.
  bool drop(int card);
  /// Undoes that.
  void take_back(int card);
  [[nodiscard]] Ints all_cards() const;
  [[nodiscard]] Ints cards_not_dropped() const { return without(all_cards(), dropped_); }
  /// The ledger's names of its GPUs.
  [[nodiscard]] const Strings& names_of(int card) const {
    return all_units_[position(all_cards(), card)].cards;
  }

  /// Gets ready for this many usual tasks at once. The plan's seats are then those that they would get on an
  /// idle node, by which MPS is decided. Returns once its daemons are ready, with the warnings that are new.
  Warnings arrange(int at_once, const Options& options);
  /// As of the last arrange().
  [[nodiscard]] const admit::Capacity& capacity() const { return capacity_; }
  /// For a program that is no task: its mask has the cards of these names, or all, and there is no MPS.
  [[nodiscard]] Environment environment_for(const Strings& names) const;
  [[nodiscard]] std::string labels_of(const Ints& cards) const;
  /// Where tasks outnumber a card's cores or may come to, some on one core would be slower than the others.
  /// So each may run on all of them, and the kernel evens the load out.
  void let_float(int card, exec::Program& program) const;
  /// The directory of a card's daemon; empty without MPS.
  [[nodiscard]] std::string daemon_of(int card) const;
  void after_arranging(std::function<void()> action) { after_arranging_ = std::move(action); }
  [[nodiscard]] int size() const { return length(plan().seats); }
  /// Lets go of the daemons of cards that it no longer uses and that have no task, or of all. Returns when
  /// those that nobody else needs have stopped, with their directories.
  Strings leave_daemons(bool all);

  /// A launch whose seat number `index` is the task's, until it is vacated.
  struct Seated {
    Launch launch;
    int index = 0;
  };
  Seated occupy(const admit::Grant& grant);
  void vacate(const admit::Grant& grant, int index);
  [[nodiscard]] int tasks_on(int card) const { return loads_[card]; }
  [[nodiscard]] static int card_of(const Seat& seat) { return seat.gpus.empty() ? 0 : seat.gpus.front(); }

 private:
  [[nodiscard]] ledger::Entry entry_with(ledger::Entry entry) const;
  [[nodiscard]] bool is_on(const Seat& seat, int card) const;
  [[nodiscard]] const Seat* usual_seat(int card) const;
  /// More than one where a task is to have more GPUs than the pool was made for.
  [[nodiscard]] int cards_each(const Options& options) const;
  [[nodiscard]] admit::Capacity capacity_for(int at_once, const Options& options) const;
  [[nodiscard]] Launch forecast(const admit::Capacity& capacity, int at_once, const Options& options) const;

  ledger::Kind kind_;
  Launch whole_;  ///< one seat for each card, as if alone
  Launch launch_;
  launch::LedgerEntry entry_;
  ledger::Entries others_;
  std::vector<ledger::Unit> all_units_;  ///< for the seats of `whole_`
  std::vector<ledger::Unit> units_;
  Ints cards_;
  Ints dropped_;
  std::map<std::string, Ints> daemons_;  ///< that it has joined, with their GPUs
  Ints loads_;
  admit::Capacity capacity_;
  std::set<int> occupied_;  ///< the numbers of seats
  int contexts_each_ = 1;
  Warnings said_;
  std::function<void()> after_arranging_ = [] {};
  gpu::MemoryGauge gauge_;
  std::vector<std::optional<gpu::Memory>> at_start_;
};

}  // namespace gpuseat::engine
