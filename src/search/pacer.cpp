#include "search/pacer.h"

#include <algorithm>
#include <cmath>

namespace gpuseat::search {
namespace {

/// So that about the last ten tasks count.
constexpr double kWeightOfThePast = 0.9;
constexpr double kMostSpareForEach = 8;

}  // namespace

void Pacer::task_ended(double seconds, double before_work) {
  starting_ = kWeightOfThePast * starting_ + before_work;
  working_ = kWeightOfThePast * working_ + seconds - before_work;
}

int Pacer::to_start(int at_work, int unfinished) const {
  const double spare_for_each = working_ > 0 ? std::min(starting_ / working_, kMostSpareForEach) : 0;
  const int started = at_work + static_cast<int>(std::ceil(at_work * spare_for_each));
  return 2 * unfinished <= 3 * started ? std::max(unfinished, at_work) : started;
}

}  // namespace gpuseat::search
