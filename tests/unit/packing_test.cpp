// Where a batch's tasks fit.
#include <gmock/gmock.h>

#include <list>
#include <random>

#include "batch/memory_caps.h"
#include "support/imagined_node.h"

namespace gpuseat::test {
namespace {

using batch::Holding;
using batch::Room;
using sources::Needs;

/// A room that fills up.
struct Filling {
  Room room;
  std::list<Holding> running = {};

  [[nodiscard]] batch::Holdings held() const {
    batch::Holdings all;
    for (const Holding& holding : running) all.push_back(&holding);
    return all;
  }
  const Holding* keep(const std::optional<Holding>& holding) {
    return holding ? &running.emplace_back(*holding) : nullptr;
  }
  const Holding* add(const char* needs) {
    return keep(batch::place(room, held(), sources::parse_needs(needs, "")));
  }
  int count(const char* needs) {
    int added = 0;
    while (add(needs) != nullptr) ++added;
    return added;
  }
};

TEST(Packing, AsManyFitAsTheScarcestThingAllows) {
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
    EXPECT_EQ(Filling{even_room(2, 8)}.count(needs), count) << needs;
}

TEST(Packing, APartOfACardComesWithAsManyOfItsCores) {
  Filling node{even_room(2, 8)};
  EXPECT_EQ(node.add("gpus=1/2")->seats, Ints({0, 1, 2, 3}));
  EXPECT_EQ(node.add("gpus=1 cores=2")->seats, Ints({8, 9}));
  EXPECT_EQ(node.add("gpus=0 cores=6")->seats, Ints({10, 11, 12, 13, 14, 15}))
      << "those that no GPU task could use";
  EXPECT_EQ(node.count(""), 4);
}

TEST(Packing, TasksOfAnEarlierArrangementStillCount) {
  Filling node{even_room(1, 8)};
  node.count("gpus=1/3");
  node.room = even_room(1, 4);
  node.room.arrangement = 1;
  EXPECT_EQ(node.count("gpus=0"), 0);
}

TEST(Packing, AShortTaskMayUseWhatALargeOneWaitsFor) {
  Filling node{even_room(1, 8)};
  node.add("gpus=1/2");
  const auto ahead = [&](const char* needs) {
    return batch::place_ahead(node.room, node.held(), sources::parse_needs(needs, ""), {}, 7, {.gpus = 1}, 0)
        .has_value();
  };
  EXPECT_FALSE(ahead("time=1m")) << "the running task may end at any moment";
  node.running.front().ends = 100;
  EXPECT_TRUE(ahead("time=1m"));
  EXPECT_FALSE(ahead("time=2m") || ahead(""));
}

TEST(Packing, SmallTasksLeaveAWaitingOneItsCard) {
  Filling node{even_room(2, 4)};
  node.add("");
  node.add("");
  const Needs whole{.gpus = 1};
  int added = 0;
  while (node.keep(batch::place_ahead(node.room, node.held(), {}, {}, 7, whole, 0)) != nullptr) ++added;
  EXPECT_EQ(added, 3);
  node.running.erase(node.running.begin(), std::next(node.running.begin(), 2));
  EXPECT_NE(node.add("gpus=1"), nullptr);
}

TEST(Packing, RandomTasksNeverGetMoreThanThereIs) {
  std::mt19937 random(3);  // NOLINT(cert-msc*): seeded so that it repeats
  const auto one_of = [&](const Strings& choices) { return choices[random() % choices.size()] + " "; };
  Filling node{even_room(3, 8)};
  for (int step = 0; step < 2000; ++step) {
    const std::string text = one_of({"", "", "gpus=0", "gpus=1/4", "gpus=1", "gpus=2"}) +
                             one_of({"", "", "cores=5"}) + one_of({"", "gpu-mem=9G", "gpu-mem=50G"}) +
                             one_of({"", "", "ranks=3"});
    const Needs needs = sources::parse_needs(text, "");
    if (const Holding* added = node.add(text.c_str())) {
      ASSERT_GE(length(added->seats), std::max(needs.cores.value_or(1), needs.ranks.value_or(1))) << text;
      ASSERT_EQ(added->cards.size(), std::ceil(needs.gpus.value_or(1))) << text;
    } else {
      ASSERT_FALSE(node.running.empty()) << text;
      node.running.erase(std::next(node.running.begin(), static_cast<int>(random() % node.running.size())));
    }
    std::set<int> seats;
    std::map<int, std::pair<double, std::int64_t>> used;
    for (const Holding& holding : node.running) {
      for (const int seat : holding.seats) ASSERT_TRUE(seats.insert(seat).second);
      for (const int card : holding.cards) {
        ASSERT_LE(used[card].first += holding.part.value_or(1.0 / 8), 1.001);
        ASSERT_LE(used[card].second += holding.mib, 80 * 1024);
      }
    }
  }
}

TEST(MemoryCaps, OneTaskCapsNothingAndACapIsLiftedAgain) {
  batch::MemoryCaps caps;
  EXPECT_FALSE(caps.ran_out(0, 1, 7) || caps.ran_out(0, 1, 3) || caps.ran_out(1, 2, 3));
  EXPECT_TRUE(caps.ran_out(0, 3, 2));
  Ints most;
  for (int done = 0; done < 8; ++done) {
    caps.succeeded(0);
    most.push_back(caps.most_on(0).value());
  }
  EXPECT_EQ(most, Ints({2, 2, 2, 3, 3, 3, 3, 4}));
  EXPECT_EQ(caps.most_on(1), std::nullopt);
}

TEST(Packing, LaterTasksGoWhereEarlierOnesLeaveCoresFree) {
  batch::Room room = even_room(1, 4);
  room.spreads = true;
  room.arrangement = 1;
  std::deque<batch::Holding> running{{.cards = {0}, .seat_cards = {0}, .cores = IdSet::range(0, 1)},
                                     {.cards = {0}, .seat_cards = {0}, .cores = IdSet::range(2, 3)}};
  batch::Holdings held{&running[0], &running[1]};
  for (const int core : {0, 1}) {
    held.push_back(&running.emplace_back(batch::place(room, held, {}).value()));
    EXPECT_EQ(running.back().cores.first() / 2, core);
  }
  EXPECT_FALSE(batch::place(room, held, {}));
}

}  // namespace
}  // namespace gpuseat::test
