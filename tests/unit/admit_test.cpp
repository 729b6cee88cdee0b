// Who may start now, and where.
#include "admit/admit.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <list>

#include "support/imagined_node.h"

namespace gpuseat::test {
namespace {

using admit::Backfill;
using admit::Demand;
using admit::Grant;

Demand demand_for(const char* needs) { return batch::demand_of(sources::parse_needs(needs, ""), {}, true); }

/// A node that fills up.
struct Filling {
  admit::Capacity capacity;
  Backfill backfill = Backfill::kWithoutStarvation;
  std::vector<Demand> ahead = {};
  std::list<Grant> running = {};
  double now = 0;

  [[nodiscard]] admit::Verdict ask(const Demand& demand) const {
    admit::Grants held;
    for (const Grant& grant : running) held.push_back(&grant);
    return admit::admit(demand, ahead, held, capacity, backfill, now);
  }
  const Grant* add(const Demand& demand) {
    const auto grant = ask(demand).grant;
    return grant ? &running.emplace_back(*grant) : nullptr;
  }
  const Grant* add(const char* needs) { return add(demand_for(needs)); }
  int count(const char* needs) {
    int added = 0;
    while (added < 100 && add(needs) != nullptr) ++added;
    return added;
  }
  void move_on_to(double time) {
    now = time;
    std::erase_if(running, [&](const Grant& grant) { return grant.ends && *grant.ends <= now; });
  }
};

TEST(Admit, AsManyFitAsTheScarcestThingAllows) {
  for (const auto& [needs, count] : {std::pair("", 16),
                                     {"gpus=1/3", 6},
                                     {"gpus=1", 2},
                                     {"gpus=2", 1},
                                     {"gpus=3", 0},
                                     {"gpu-mem=30G", 4},
                                     {"gpu-mem=81G", 0},
                                     {"cores=3", 5},
                                     {"cores=12", 1},
                                     {"cores=17", 0},
                                     {"ranks=4", 4},
                                     {"gpus=2 ranks=4", 1},
                                     {"gpus=0", 16}})
    EXPECT_EQ(Filling{even_capacity(2, 8)}.count(needs), count) << needs;
}

TEST(Admit, KeepsToTheLimitsOnTasksAndProcesses) {
  Filling node{even_capacity(2, 8)};
  node.capacity.cards[0].most_tasks = 1;
  node.capacity.cards[1].most_processes = 5;
  EXPECT_EQ(Filling(node).count("ranks=2"), 3);
  node.capacity.most_tasks = 4;
  EXPECT_EQ(node.count(""), 4);
}

TEST(Admit, ATaskThatWantsFewBesideItKeepsLaterOnesOffToo) {
  Filling node{even_capacity(1, 8)};
  ASSERT_NE(node.add(Demand{.most_beside = 2}), nullptr);
  EXPECT_EQ(node.count(""), 2);
}

TEST(Admit, UsersShareACardOnlyIfBothAreWilling) {
  for (const bool first : {false, true}) {
    for (const bool second : {false, true}) {
      Filling node{even_capacity(1, 8)};
      node.add(Demand{.user = 1, .admits_other_users = first});
      EXPECT_EQ(node.ask({.user = 2, .admits_other_users = second}).grant.has_value(), first && second);
    }
  }
}

TEST(Admit, APartOfACardComesWithAsManyOfItsCores) {
  Filling node{even_capacity(2, 8)};
  EXPECT_EQ(node.add("gpus=1/2")->cores.list(), "0-3");
  EXPECT_EQ(node.add("gpus=1 cores=2")->cores.list(), "8-9");
  EXPECT_EQ(node.add("gpus=0 cores=6")->cores.list(), "10-15") << "those that no GPU task could use";
  EXPECT_EQ(node.count(""), 4);
}

TEST(Admit, TasksOfAnEarlierArrangementStillCount) {
  Filling node{even_capacity(1, 8)};
  node.count("gpus=1/3");
  node.capacity = even_capacity(1, 4);
  EXPECT_EQ(node.count("gpus=0"), 0);
}

TEST(Admit, LaterTasksGoWhereEarlierOnesLeaveCoresFree) {
  Filling node{even_capacity(1, 4)};
  node.capacity.cards[0].usual_tasks = 2;
  ASSERT_EQ(node.count(""), 2);
  node.capacity.cards[0].usual_tasks = 4;
  EXPECT_NE(node.add("")->cores.first() / 2, node.add("")->cores.first() / 2);
  EXPECT_EQ(node.count(""), 0);
}

TEST(Admit, AShortTaskMayUseWhatALargeOneWaitsFor) {
  for (const Backfill backfill : {Backfill::kWithoutDelay, Backfill::kWithoutStarvation}) {
    Filling node{even_capacity(1, 8), backfill};
    node.add("gpus=1/2");
    node.ahead = {{.fraction = 1, .id = 7}};
    const auto passes = [&](const char* needs) { return node.ask(demand_for(needs)).grant.has_value(); };
    EXPECT_FALSE(passes("time=1m")) << "the running task may end at any moment";
    node.running.front().ends = 100;
    EXPECT_TRUE(passes("time=1m"));
    EXPECT_FALSE(passes("time=2m") || passes(""));
  }
}

TEST(Admit, SmallTasksLeaveAWaitingOneItsCard) {
  Filling node{even_capacity(2, 4)};
  node.add("");
  node.add("");
  node.ahead = {{.fraction = 1, .id = 7}};
  EXPECT_EQ(node.count(""), 3);
  node.running.erase(node.running.begin(), std::next(node.running.begin(), 2));
  node.ahead.clear();
  EXPECT_NE(node.add("gpus=1"), nullptr);
}

TEST(Admit, SaysOfEachCardWhetherItIsFullOrPromisedOrOpen) {
  Filling node{even_capacity(4, 4), Backfill::kWithoutDelay};
  node.add("gpus=1");
  node.ahead = {{.cards = 2, .fraction = 1, .eligible = {0, 1}}};
  const admit::Verdict verdict = node.ask({.eligible = {0, 1, 2}});
  EXPECT_EQ(std::tie(verdict.full, verdict.promised, verdict.open), std::tuple(Ints{0}, Ints{1}, Ints{2}));
  EXPECT_EQ(verdict.grant.value().cards, Ints{2});
}

int between(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

void check_seeded(const std::function<void()>& property) {
  rc::detail::TestParams params;
  params.seed = 24;
  params.maxSuccess = 150;
  params.disableShrinking = true;
  const auto result = rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata(), params);
  rc::detail::FailureResult failure;
  EXPECT_FALSE(result.match(failure)) << "case " << failure.numSuccess << ": " << failure.description;
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>());
}

Demand random_demand(bool with_cores) {
  Demand demand{.cards = std::array{1, 1, 1, 2, 0}.at(between(0, with_cores ? 4 : 3)),
                .fraction = between(0, 4) / 4.0,
                .memory_mib = std::array{0, 0, 9000, 50000}.at(between(0, 3)),
                .processes = between(1, 3),
                .cores = with_cores ? std::max(between(-5, 5), 0) : 0,
                .seconds = between(1, 20)};
  if (demand.cards < 2 && between(0, 2) == 0) demand.eligible = {between(0, 2)};
  return demand;
}

Filling random_filling(Backfill backfill, bool with_cores) {
  Filling node{even_capacity(3, between(2, 8)), backfill};
  node.capacity.most_tasks = between(3, 20);
  for (admit::Card& card : node.capacity.cards) {
    card.most_processes = between(3, 12);
    if (!with_cores) card.cores.clear();
  }
  for (int left = between(0, 10); left > 0; --left) node.add(random_demand(with_cores));
  return node;
}

void assert_within_capacity(const Filling& node) {
  RC_ASSERT(length(node.running) <= node.capacity.most_tasks);
  for (const admit::Card& card : node.capacity.cards) {
    double fraction = 0;
    std::int64_t memory_mib = 0;
    int processes = 0;
    for (const Grant& grant : node.running) {
      if (!holds(grant.cards, card.id)) continue;
      RC_ASSERT(grant.demand.eligible.empty() || holds(grant.demand.eligible, card.id));
      fraction += grant.demand.fraction > 0 ? grant.demand.fraction : 1.0 / card.usual_tasks;
      memory_mib += grant.demand.memory_mib;
      processes += grant.demand.processes;
    }
    RC_ASSERT(fraction < 1.001 && memory_mib <= card.memory_mib.value() && processes <= card.most_processes);
  }
  for (const Grant& grant : node.running) {
    RC_ASSERT(length(grant.cards) == grant.demand.cards && !grant.cores.empty());
    if (grant.demand.cores == 0) continue;
    RC_ASSERT(grant.cores.count() == grant.demand.cores);
    for (const Grant& other : node.running)
      RC_ASSERT(&other == &grant || (other.cores & grant.cores).empty());
  }
}

TEST(Admit, GrantsNeverExceedTheCapacity) {
  check_seeded([] {
    Filling node = random_filling(Backfill::kWithoutStarvation, true);
    for (int step = 0; step < 10; ++step) {
      if (node.add(random_demand(true)) == nullptr) node.move_on_to(node.now + 3);
      assert_within_capacity(node);
    }
  });
}

/// If nobody else comes.
int moment_of_start(Filling node, const Demand& demand) {
  node.ahead.clear();
  while (node.now < 100 && !node.ask(demand).grant) node.move_on_to(node.now + 1);
  return static_cast<int>(node.now);
}

/// When the first in line starts, while others keep coming that pass it if they may.
int moment_of_start_among_others(Filling node, const Demand& first, bool with_cores) {
  for (; node.now < 100; node.move_on_to(node.now + 1)) {
    node.ahead.clear();
    if (node.ask(first).grant) break;
    node.ahead = {first};
    for (int other = 0; other < 2; ++other) node.add(random_demand(with_cores));
  }
  return static_cast<int>(node.now);
}

TEST(Admit, BackfillNeverDelaysTheFirstInLine) {
  check_seeded([] {
    const Filling node = random_filling(Backfill::kWithoutDelay, false);
    const Demand first = random_demand(false);
    RC_ASSERT(moment_of_start_among_others(node, first, false) == moment_of_start(node, first));
  });
}

TEST(Admit, TheFirstInLineWaitsAtMostForThoseThatRanWhenItCame) {
  check_seeded([] {
    const Filling node = random_filling(Backfill::kWithoutStarvation, true);
    Demand first = random_demand(true);
    first.id = 7;
    double last_end = 0;
    for (const Grant& grant : node.running) last_end = std::max(last_end, grant.ends.value());
    RC_ASSERT(moment_of_start_among_others(node, first, true) <= last_end);
  });
}

}  // namespace
}  // namespace gpuseat::test
