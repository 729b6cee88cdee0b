#pragma once

#include <atomic>
#include <memory>

#include "launch/say.h"
#include "ledger/turns.h"
#include "meter/gate.h"
#include "os/channel.h"
#include "reserve/terms.h"

/// A guard is a small process beside a program. It queues for the program's GPUs, holds them until the
/// program's whole tree has gone, and stops that at its time limit. The program inherits no descriptor that
/// it could lose.
namespace gpuseat::reserve {

/// A guard was killed before its request had its cards.
class GuardKilled : public Error {
 public:
  GuardKilled() : Error("the process that queues for the GPUs was killed", "run the command again") {}
};

/// The time for which a guard has had its program suspended, in memory that both processes share.
class SuspendedTime {
 public:
  SuspendedTime();

  void begin() const;
  void end() const;
  [[nodiscard]] double seconds() const;

 private:
  /// The sum so far. During a suspension the clock's reading at its beginning is taken off, which makes it
  /// negative.
  std::shared_ptr<std::atomic<double>> sum_;
};

/// A guard for a request in the ledger.
class CardGuard {
 public:
  /// Starts it, and returns once it holds the cards. It calls `say` too. `file` is as for an OwnRequest.
  CardGuard(const std::string& ledger_directory, const Terms& terms, const ledger::Entry& request,
            os::Descriptor file, const ledger::Offer& offer, const Environment& env, const launch::Say& say);

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const Strings& cards() const { return cards_; }
  [[nodiscard]] const IdSet& cpus() const { return cpus_; }
  /// The cards are held for as long as any process has this descriptor, which an exec closes.
  [[nodiscard]] int lifeline() const { return guard_->descriptor(); }
  void give_back(const std::string& card) const { guard_->send(card); }
  /// For an elastic request. Returns once cards() and cpus() say what it holds now.
  void take_more();
  /// Whether the guard has warned the program or asked it to stop. Ask once, after the program's end.
  [[nodiscard]] bool cut_short() const;
  [[nodiscard]] double seconds_suspended() const { return suspended_.seconds(); }
  /// For background work and a lender.
  [[nodiscard]] const std::optional<meter::Gate>& gate() const { return gate_; }
  /// Gives the cards up though this process goes on, and returns once the guard has gone.
  void release() const;

 private:
  SuspendedTime suspended_;
  std::optional<meter::Gate> gate_;
  std::optional<os::Channel> guard_;
  std::string id_;
  Strings cards_;
  IdSet cpus_;
  bool had_notice_ = false;
};

/// A guard for a time limit alone.
class TimeLimit {
 public:
  TimeLimit(const Terms& terms, const Environment& env, const launch::Say& say);

  /// Marks the program's tree.
  [[nodiscard]] const std::string& id() const { return id_; }
  /// As for a CardGuard.
  [[nodiscard]] bool cut_short() const;

 private:
  std::optional<os::Channel> guard_;
  std::string id_;
};

}  // namespace gpuseat::reserve
