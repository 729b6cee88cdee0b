#pragma once

#include "config/options.h"
#include "reserve/guard.h"

namespace gpuseat::reserve {

/// The turn that a submitted job has had in the queue before it had a process.
struct KeptTurn {
  std::string id;
  std::uint64_t arrival = 0;
  std::uint64_t since = 0;
  os::Descriptor file;  ///< of its request
};

/// GPUs, or a part of one, that are this process's until all that it starts has gone.
class Reservation {
 public:
  /// Waits for them, and narrows `options` to them and their cores. `env` gains the reservation's id.
  Reservation(const Terms& terms, const Strings& command, Options& options, Environment& env,
              const launch::Say& say, KeptTurn turn = {});

  [[nodiscard]] const std::string& id() const { return guard_->id(); }
  [[nodiscard]] int lifeline() const { return guard_->lifeline(); }
  /// See CardGuard.
  [[nodiscard]] bool cut_short() const { return guard_->cut_short(); }
  /// Whether it is background work whose program was ended to give way. Ask after the program's end.
  [[nodiscard]] bool is_displaced() const;
  /// Gives the GPUs up once the program has ended, so that this process can queue again.
  void release() const { guard_->release(); }
  /// The part's memory, if it is a part and that is known.
  [[nodiscard]] std::optional<std::int64_t> memory_mib() const { return memory_mib_; }
  /// Of its time limit, which `gpuseat queue` may have changed. Nothing without one.
  [[nodiscard]] std::optional<double> seconds_left() const;
  /// For how long `gpuseat queue suspend` has stopped this process in all, on a monotonic clock. It is up to
  /// date whenever this process runs, and costs no system call.
  [[nodiscard]] double seconds_suspended() const { return guard_->seconds_suspended(); }
  /// By its name in the ledger.
  void give_back(const std::string& card) const { guard_->give_back(card); }
  /// Those that it began with, or had after take_more().
  [[nodiscard]] const Strings& cards() const { return guard_->cards(); }
  /// For an elastic one: `options` with all the cards that it may come to hold.
  [[nodiscard]] Options widened(Options options) const;
  /// For an elastic one: what it is to give back now, for a waiter whose turn it is.
  [[nodiscard]] ledger::Recall cards_wanted_back() const;
  /// For an elastic one: takes the cards that have come free and that nobody waits for. Returns all that it
  /// now holds, or none if there was nothing to take.
  Strings take_more();

 private:
  std::string ledger_directory_;
  std::function<void(Options&)> widen_;
  std::optional<CardGuard> guard_;
  os::Stopwatch held_;
  std::optional<std::int64_t> memory_mib_;
};

/// Narrows `options` as on an idle machine, and takes nothing.
void imagine_reservation(const Terms& terms, Options& options, const Environment& env);

/// The request that a Reservation would make. Throws what that would throw before its wait.
ledger::Entry request_for(const Terms& terms, const Options& options, const Environment& env);

/// Gives `env` and this process the GPUs and CPUs from before the reservations that they are inside, for
/// something that is to outlive those.
void leave_reservations(Environment& env, const RuntimeOptions& options);

/// read_terms() for this process.
Terms own_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                const Environment& env);
/// The same for a batch, which takes any number of cards in place of the site's default.
Terms batch_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                  const Environment& env);

}  // namespace gpuseat::reserve
