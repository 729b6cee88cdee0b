#pragma once

#include "config/options.h"
#include "reserve/guard.h"

namespace gpuseat::reserve {

/// GPUs, or a part of one, that are this process's until all that it starts has gone.
class Reservation {
 public:
  /// Waits for them, and narrows `options` to them and their cores. `env` gains the reservation's id.
  Reservation(const Terms& terms, const Strings& command, Options& options, Environment& env,
              const launch::Say& say);

  [[nodiscard]] const std::string& id() const { return grant_->id(); }
  [[nodiscard]] int lifeline() const { return grant_->lifeline(); }
  /// See Grant.
  [[nodiscard]] bool cut_short() const { return grant_->cut_short(); }
  /// The part's memory, if it is a part and that is known.
  [[nodiscard]] std::optional<std::int64_t> memory_mib() const { return memory_mib_; }
  /// Of its time limit, which `gpuseat queue` may have changed. Nothing without one.
  [[nodiscard]] std::optional<double> seconds_left() const;
  /// By its name in the ledger.
  void give_back(const std::string& card) const { grant_->give_back(card); }

 private:
  std::string ledger_directory_;
  std::optional<Grant> grant_;
  std::optional<std::int64_t> memory_mib_;
};

/// Narrows `options` as on an idle machine, and takes nothing.
void imagine_reservation(const Terms& terms, Options& options, const Environment& env);

/// read_terms() for this process.
Terms own_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                const Environment& env);

}  // namespace gpuseat::reserve
