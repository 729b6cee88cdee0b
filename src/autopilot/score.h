#pragma once

#include <cmath>

namespace gpuseat::autopilot {

/// A card's throughput under one setting, in whatever unit its gauge has.
struct Score {
  double value = 0;
  double error = 0;  ///< how far it may be off, as a part of it

  /// By more than `margin` and than their errors explain.
  [[nodiscard]] bool beats(const Score& other, double margin = 0.02) const {
    return value > other.value * (1 + margin + std::hypot(error, other.error));
  }
  [[nodiscard]] bool departs_from(const Score& other, double margin) const {
    return beats(other, margin) || other.beats(*this, margin);
  }
};

}  // namespace gpuseat::autopilot
