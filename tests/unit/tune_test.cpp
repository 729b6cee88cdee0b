// The search, on made-up cards, and the presets, on lines in the programs' own forms.
#include <gmock/gmock.h>

#include <random>

#include "catalog/metrics.h"
#include "tune/search.h"

namespace gpuseat::test {
namespace {

using tune::Candidate;

tune::Space hopper() {
  return {.most_per_gpu = 60,
          .cores_per_gpu = 16,
          .with_mps = true,
          .shares = {100, 50, 25, 13},
          .vary_connections = true};
}

tune::Search searched(const tune::Space& space, const std::function<double(const Candidate&)>& score) {
  tune::Search search(space);
  while (const auto choice = search.next([](const Candidate&) { return true; }))
    search.record(*choice, score(*choice));
  return search;
}

/// One process fills `fills` of the card, and each further one costs `friction`.
double throughput(const Candidate& choice, double fills, double friction) {
  if (!choice.mps) return choice.per_gpu == 1 ? 1 : 0.5;
  const double each = std::min(fills, choice.share / 100.0);
  return std::min(choice.per_gpu * each, 1.0) / fills * (1 - friction * choice.per_gpu) *
         (choice.connections ? 0.8 : 1);
}

TEST(Search, ComesCloseToTheBestOfASweepInTenTrials) {
  std::mt19937 random(4);  // NOLINT(cert-msc*): seeded so that it repeats
  std::normal_distribution<double> noise(1, 0.005);
  for (int card = 0; card < 300; ++card) {
    const double fills = std::uniform_real_distribution(0.05, 1.0)(random);
    const double friction = std::uniform_real_distribution(0.0, 0.01)(random);
    double best = 1;
    for (const int count : {2, 4, 8, 12, 16}) {
      for (const int share : hopper().shares)
        best = std::max(best, throughput({count, true, share}, fills, friction));
    }
    const tune::Search search = searched(hopper(), [&](const Candidate& choice) {
      return throughput(choice, fills, friction) * noise(random);
    });
    EXPECT_LE(search.trials(), 10);
    EXPECT_GE(throughput(search.winner().choice, fills, friction), 0.97 * best) << fills << " " << friction;
  }
}

TEST(Search, NoiseAloneDoesNotBeatOneProcess) {
  double wobble = 0.01;
  const tune::Search search = searched(hopper(), [&](const Candidate&) { return 1 + (wobble = -wobble); });
  EXPECT_EQ(search.winner().choice.per_gpu, 1);
}

TEST(Search, StaysInsideItsSpace) {
  tune::Space space = hopper();
  space.most_per_gpu = 3;
  space.shares = {100};
  space.without_mps = false;
  const tune::Search search = searched(space, [](const Candidate& choice) { return choice.per_gpu; });
  for (const tune::TrialFinding& finding : search.findings()) {
    EXPECT_TRUE(finding.choice.per_gpu <= 3 && finding.choice.share == 100 && finding.choice.mps);
  }
  EXPECT_EQ(search.winner().choice.per_gpu, 3);
}

std::optional<double> figure(const std::string& metric, std::string_view text) {
  return catalog::Metric(metric).find(text);
}

TEST(Metric, Presets) {
  EXPECT_EQ(
      figure("gromacs", "               (ns/day)    (hour/ns)\r\nPerformance:      212.5        0.113\r\n"),
      212.5);
  EXPECT_EQ(figure("gromacs",
                   "   (Mnbf/s)  (GFlops)  (ns/day)  (hour/ns)  (ms/step)  (Matom*steps/s) \n"
                   "Performance:  470.1  28.6  31.5  0.762  5.486  0.945 \n"),
            31.5);
  EXPECT_EQ(figure("gromacs", "   (Mnbf/s)  (GFlops)  (steps/hour) \nPerformance:  470.1  28.6  9000.5 \n"),
            std::nullopt);
  EXPECT_EQ(figure("AMBER", "|         ns/day =     640.25   seconds/ns =     134.95\n"), 640.25);
  EXPECT_EQ(figure("lammps", "Performance: 8.6 ns/day, 2.8 hours/ns, 49.75 timesteps/s, 1.6 Matom-step/s\n"),
            49.75);
  EXPECT_EQ(figure("openmm", "#\"Step\",\"Speed (ns/day)\"\n100,0\n200,150\n300,175\n"), 175);
  EXPECT_EQ(figure("openmm", "ns_per_day: 1.5e+03\n"), 1500);
}

TEST(Metric, LeavesTheWarmUpOut) {
  EXPECT_EQ(figure(R"(v=(\d+))", "v=1\nv=2\nv=3\nv=10\nv=30\nv=11\n"), 11);
  EXPECT_EQ(figure(R"(v=(\w+))", "v=nan\nv=0\nv=x\n"), std::nullopt);
}

TEST(Metric, ALastFigureThatIsNoNumberHidesTheEarlierOnes) {
  for (const char* pattern : {R"(loss: (\S+))", R"(loss: ([\d.]+))", R"(loss: (\d+\.\d+) at)"}) {
    const catalog::Metric metric(pattern);
    for (const char* last : {"nan", "-nan", "NaN", "inf", "-Infinity", "******"}) {
      const std::string text = sformat("loss: 0.5 at 1\nloss: {} at 2\ninfo: done\n", last);
      EXPECT_EQ(metric.result(text), std::nullopt) << pattern << last;
      EXPECT_EQ(metric.find(text), std::nullopt) << pattern << last;
      EXPECT_EQ(metric.result(text + "loss: 0.25 at 3, best nan\n"), 0.25) << pattern << last;
    }
  }
  EXPECT_EQ(figure(R"(v=(\S+))", "v=1\nv=error\n"), std::nullopt);
  EXPECT_EQ(figure("amber", "ns/day = 5.5\nns/day = NaN\n"), std::nullopt);
  EXPECT_EQ(figure("openmm", "#\"Step\",\"Speed (ns/day)\"\n100,150\n200,nan\n"), std::nullopt);
}

TEST(Metric, SurvivesAVeryLongLine) {
  EXPECT_EQ(figure(R"(.*v=(\d+))", std::string(1000000, 'a') + "\nv=3"), 3);
  EXPECT_EQ(figure(R"((\S+) ns/day)", std::string(1000000, 'y') + " and 4 ns/day"), 4);
}

}  // namespace
}  // namespace gpuseat::test
