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

std::string row(const std::string& name, const gpuseat::test::Curve& curve, double seconds,
                const gpuseat::Ints& shares = {}) {
  double most = 0;
  for (const int share : shares.empty() ? gpuseat::Ints{100} : shares)
    most = std::max(most, gpuseat::test::peak_of(curve, share));
  Ratios eight;
  Ratios counters;
  Ratios finished;
  unsigned seed = 0;
  for (const int tasks : {32, 48, 64, 100, 200}) {
    for (const double spread : {0.0, 0.3}) {
      ImaginedBatch batch{.curve = curve,
                          .tasks = tasks,
                          .seconds_alone = seconds * most / tasks,
                          .spread = spread,
                          .context = 0.14,
                          .ending = 0.04,
                          .shares = shares,
                          .seed = ++seed};
      if (name == "DHFR")
        std::tie(batch.start_up, batch.compiling, batch.warm_up, batch.ending, batch.most) =
            std::tuple(1.8, 1.5, 0.3, 0.24, 24);
      if (name == "GROMACS") std::tie(batch.makes_two_contexts, batch.warm_up) = std::pair(true, 0.5);
      const double best = best_by_hand(batch);
      eight.add(best / replay(batch, {{8, shares.empty() ? 100 : 25}}).seconds);
      counters.add(best / replay(batch).seconds);
      batch.has_counters = false;
      finished.add(best / replay(batch).seconds);
    }
  }
  return sformat("{:15} {:5.0f} s  {}  {}  {}", name, seconds, eight.text(), counters.text(),
                 finished.text());
}

}  // namespace

int main() {
  std::puts("program           batch  always 8       by counters    by finished tasks");
  for (const auto& [name, curve] : gpuseat::test::recorded_curves()) {
    for (const double seconds : {60, 600}) std::puts(row(name, curve, seconds).c_str());
  }
  std::puts("With --share auto, where shares were measured");
  for (const auto& [name, curve] : gpuseat::test::recorded_curves()) {
    if (curve(8, 25) == curve(8, 100)) continue;
    for (const double seconds : {60, 600}) std::puts(row(name, curve, seconds, {100, 50, 25, 13}).c_str());
  }
}
