#pragma once

#include "exec/tree.h"
#include "meter/gate.h"
#include "reserve/card_meters.h"
#include "reserve/mover.h"

namespace gpuseat::reserve {

/// Takes one tree off the cards of its request, and back. Those stay the same in between.
class Suspension {
 public:
  /// `offer` has the request's cards, and perhaps more. `gate` is null for a program without one.
  Suspension(const ledger::Entry& request, const ledger::Offer& offer, CardMeters& meters,
             const MoveNotes& notes, const meter::Gate* gate, const Environment& env)
      : request_(request), offer_(offer), meters_(meters), notes_(notes), gate_(gate), env_(env) {}

  /// Throws if it is known that the driver cannot move them, or that host memory is short.
  void require_movable(const exec::Members& members);
  /// Moves their GPU state to host memory, or throws. With a gate, it refuses one that uses CUDA past it.
  void move_out(const exec::Members& members);
  /// Moves it back, or throws and leaves it there.
  void move_in();
  [[nodiscard]] Ints moved_out() const;
  /// Those of them that the driver lists on the cards, though they were not moved.
  [[nodiscard]] exec::Members strays(const exec::Members& members);

  /// Moves the tree out and stops it, or throws and leaves it running.
  void suspend(exec::Tree& tree);
  /// Lets it go on, or throws and leaves it suspended.
  void resume(exec::Tree& tree);

  /// CUDA takes a while to start in a mover. So where somebody will wait for the next move, one stands ready.
  void get_ready();
  void stand_down() { mover_.reset(); }

  /// Why it cannot go back onto this card just now, or empty text.
  [[nodiscard]] std::string lack_of_room(const std::string& card, const gpu::Reading& reading) const;
  /// The error with which the driver lost one of its processes, or empty text.
  [[nodiscard]] const std::string& loss() const { return loss_; }

 private:
  [[nodiscard]] const Strings& cards() const {
    return request_.taken.empty() ? request_.cards : request_.taken;
  }
  void move(const std::function<void(const Mover&)>& step);

  const ledger::Entry& request_;
  const ledger::Offer& offer_;
  CardMeters& meters_;
  const MoveNotes& notes_;
  const meter::Gate* gate_;
  const Environment& env_;
  std::optional<Mover> mover_;
  Strings movers_cards_;
  std::string loss_;
};

}  // namespace gpuseat::reserve
