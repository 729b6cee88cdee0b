// The autopilot on an imagined card with measured curves, beside the best fixed number of tasks on the same
// card. A ratio is of whole batches' throughputs, as the worst and the mean over batches of several shapes
// and seeds.
#include <cstdio>

#include "base/text.h"
#include "support/imagined_card.h"

namespace {

using gpuseat::Sample;
using gpuseat::sformat;
using gpuseat::test::ImaginedBatch;

struct Ratios {
  Sample all;
  double worst = HUGE_VAL;

  void add(double ratio) {
    all.add(ratio);
    worst = std::min(worst, ratio);
  }
  [[nodiscard]] std::string text() const { return sformat("{:.3f} ({:.3f})", all.mean(), worst); }
};

std::string row(const std::string& name, const gpuseat::test::Curve& curve, double seconds) {
  Ratios eight;
  Ratios launches;
  Ratios finished;
  unsigned seed = 0;
  for (const int tasks : {32, 48, 100}) {
    for (const double spread : {0.0, 0.3}) {
      for (const double start_up : {0.5, 5.0}) {
        ImaginedBatch batch{.curve = curve,
                            .tasks = tasks,
                            .seconds_alone = seconds * gpuseat::test::peak_of(curve) / tasks,
                            .spread = spread,
                            .start_up = start_up,
                            .opening = 0.12,
                            .are_unlike = true,
                            .seed = ++seed};
        const double best = best_by_hand(batch);
        eight.add(best / replay(batch, 8).seconds);
        launches.add(best / replay(batch).seconds);
        batch.load_library = false;
        batch.is_container = true;
        finished.add(best / replay(batch).seconds);
      }
    }
  }
  return sformat("{:15} {:5.0f} s  {}  {}  {}", name, seconds, eight.text(), launches.text(),
                 finished.text());
}

}  // namespace

int main() {
  std::puts("program           batch  always 8       by launches    by finished tasks");
  for (const auto& [name, curve] : gpuseat::test::recorded_curves()) {
    for (const double seconds : {60, 600}) std::puts(row(name, curve, seconds).c_str());
  }
}
