// Each placement rule, over random nodes, cpusets and rank counts.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "support/rules.h"
#include "support/scene.h"

namespace gpuseat::test {
namespace {

int pick(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

struct Case {
  Node node;
  IdSet pool;
  Ints gpus;
  int ranks = 1;
};

Case random_case() {
  Shape shape{pick(1, 3), pick(1, 4), pick(1, 6), pick(1, 2), {}, Vendor::kNvidia, pick(2, 8)};
  const int lowest_home = pick(0, 4) == 0 ? -1 : 0;
  for (int gpus = pick(1, 8); gpus > 0; --gpus) {
    shape.gpu_homes.push_back(pick(lowest_home, shape.sockets * shape.numa_per_socket - 1));
  }
  Case made{make_node(shape)};
  const int in_ten = pick(0, 1) == 0 ? 10 : pick(2, 9);
  const Ints all = made.node.cpus().ids();
  made.pool.add(all[pick(0, length(all) - 1)]);
  for (const int cpu : filtered(all, [&](int) { return pick(1, 10) <= in_ten; })) made.pool.add(cpu);
  made.gpus =
      filtered(first_numbers(length(made.node.gpus)), [&](int gpu) { return gpu == 0 || pick(0, 4) > 0; });
  made.ranks = pick(1, pick(0, 1) == 0 ? 12 : 2 * length(made.node.cores) + 3);
  RC_LOG() << sformat(
      "{} sockets x {} NUMA x {} cores x {} threads, GPUs on {}, job has GPUs {} and CPUs {}, {} ranks\n",
      shape.sockets, shape.numa_per_socket, shape.cores_per_numa, shape.threads, join(shape.gpu_homes, ","),
      join(made.gpus, ","), made.pool.list(), made.ranks);
  return made;
}

void check(const std::function<void(const Case&)>& property) {
  rc::detail::TestParams params;
  params.seed = 20261225;
  params.maxSuccess = 400;
  const auto result =
      rc::detail::checkTestable([&] { property(random_case()); }, rc::detail::TestMetadata(), params);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

void check_rule(std::string (*rule)(const Plan&)) {
  check([&](const Case& made) {
    RC_ASSERT(rule(plan_for(made.node, made.ranks, made.pool, made.gpus)) == std::string());
  });
}

Scene scene_of(const Case& made, const std::string& flags) {
  return {made.node, "CUDA_VISIBLE_DEVICES=" + join(made.gpus, ","), flags, "", made.pool.list()};
}

TEST(PlacementRule, OnlyWhatTheJobOwns) { check_rule(uses_only_what_the_job_owns); }
TEST(PlacementRule, EveryRankHasAGpuAndNoGpuIdles) { check_rule(balances_gpus); }
TEST(PlacementRule, EqualWholeCores) { check_rule(divides_cores_equally); }
TEST(PlacementRule, AsManyNearAsPossible) { check_rule(keeps_cores_near); }
TEST(PlacementRule, OddRanksGoWhereMostIsNear) { check_rule(chooses_the_best_gpus); }
TEST(PlacementRule, NeighboursStayTogether) { check_rule(keeps_neighbours_together); }
TEST(PlacementRule, MemoryFollowsTheCores) { check_rule(prefers_own_memory); }

TEST(PlacementRule, EveryRankArrivesAtTheSamePlan) {
  check([](const Case& made) {
    const Strings all = words(scene_of(made, sformat("ranks={}", made.ranks)).seats());
    const int rank = pick(0, made.ranks - 1);
    RC_ASSERT(scene_of(made, sformat("local-rank={} local-size={}", rank, made.ranks)).seats() == all[rank]);
  });
}

TEST(PlacementRule, RanksOfOneGpuAreTreatedAlike) {
  check([](const Case& made) {
    const Plan plan = plan_for(made.node, made.ranks, made.pool, made.gpus);
    for (int rank = 1; rank < made.ranks; ++rank) {
      const Seat& seat = plan.seats[rank];
      const Seat& before = plan.seats[rank - 1];
      RC_ASSERT(seat.gpus != before.gpus || std::abs(seat.near_cores - before.near_cores) <= 1);
    }
  });
}

TEST(PlacementRule, GpusPerRankIsExactAndEven) {
  check([](const Case& made) {
    const int each = pick(1, length(made.gpus));
    Ints loads(made.gpus.size());
    for (const Seat& seat :
         scene_of(made, sformat("ranks={} gpus-per-rank={}", made.ranks, each)).plan().seats) {
      RC_ASSERT(length(std::set(seat.gpus.begin(), seat.gpus.end())) == each);
      for (const int gpu : seat.gpus) ++loads.at(position(made.gpus, gpu));
    }
    RC_ASSERT(*std::max_element(loads.begin(), loads.end()) - *std::min_element(loads.begin(), loads.end()) <=
              1);
  });
}

TEST(PlacementRule, NearLeavesFarCoresUnused) {
  check([](const Case& made) {
    for (const Seat& seat : scene_of(made, sformat("ranks={} cores=near", made.ranks)).plan().seats) {
      const auto has_near = [&](int gpu) { return made.node.gpus[gpu].at.near_cpus.intersects(made.pool); };
      RC_ASSERT(seat.cores > 0);
      RC_ASSERT(seat.near_cores == seat.cores || std::none_of(seat.gpus.begin(), seat.gpus.end(), has_near));
    }
  });
}

TEST(PlacementRule, TheChecksSeeABrokenPlan) {
  const Node node = make_node({});
  const Plan sound = plan_for(node, 4, node.cpus(), {0, 1, 2, 3});
  ASSERT_THAT(violations(sound), testing::IsEmpty());
  Plan plan = sound;
  std::swap(plan.seats[0].cpus, plan.seats[3].cpus);
  EXPECT_NE(keeps_cores_near(plan), "");
  EXPECT_NE(prefers_own_memory(plan), "");
  plan = sound;
  plan.seats[2] = plan.seats[0];
  EXPECT_NE(balances_gpus(plan), "");
  EXPECT_NE(divides_cores_equally(plan), "");
  EXPECT_NE(keeps_neighbours_together(plan), "");
  plan.seats[2].cpus.add(99);
  EXPECT_NE(uses_only_what_the_job_owns(plan), "");
}

}  // namespace
}  // namespace gpuseat::test
