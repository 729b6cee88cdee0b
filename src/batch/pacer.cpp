#include "batch/pacer.h"

namespace gpuseat::batch {
namespace {

constexpr double kLeastGain = 0.05;
constexpr int kRoundsToRepay = 10;  // a try that turns out badly must be a small part of what is left

}  // namespace

int Pacer::task_started() {
  // The first wave overlaps with the level before. Short tasks need more waves to be timed well.
  const bool enough =
      started_ >= level_ + std::max(2 * level_, 8) && durations_.mean() * started_ >= 2.0 * level_;
  if (settled_ || enough || ++started_ <= level_) return 0;
  ++unfinished_;
  return round_;
}

void Pacer::task_ended(int mark, double seconds, int most, int waiting) {
  if (mark != round_) return;
  durations_.add(std::max(seconds, 1e-6));
  const bool enough =
      durations_.count() >= std::max(2 * level_, 8) && durations_.mean() * started_ >= 2.0 * level_;
  if (--unfinished_ == 0 && enough) judge(most, waiting);
}

void Pacer::judge(int most, int waiting) {
  const double gain = best_ ? (level_ / durations_.mean()) / (best_level_ / best_->mean()) - 1 : 0;
  const bool better =
      !best_ || gain > kLeastGain + 2 * std::hypot(durations_.relative_error(), best_->relative_error());
  has_gained_ = has_gained_ || (better && best_);
  if (better) {
    best_ = durations_;
    best_level_ = level_;
  }
  const int higher = std::min(most, best_level_ + (best_level_ + 1) / 2);
  const bool turn = rising_ && (!better || higher <= best_level_);
  settled_ = (turn ? has_gained_ : !better) || waiting < kRoundsToRepay * higher;
  rising_ = rising_ && !turn;
  settled_ = settled_ || (!rising_ && best_level_ == 1);
  move_to(settled_ ? best_level_ : rising_ ? higher : best_level_ / 2);
}

void Pacer::move_to(int level) {
  level_ = level;
  ++round_;
  started_ = 0;
  unfinished_ = 0;
  durations_ = {};
}

}  // namespace gpuseat::batch
