// How launches that reserve nothing keep out of each other's way.
#include "ledger/spreading.h"

#include <gmock/gmock.h>

#include "ledger/cards.h"
#include "support/scene.h"

namespace gpuseat::test {
namespace {

/// Of the usual made-up node: GPUs 0 and 1 beside CPUs 0-3, and GPUs 2 and 3 beside CPUs 4-7.
ledger::Entry neighbour(ledger::Kind kind, const Ints& gpus, std::string_view cpu_list, uid_t user = 0) {
  ledger::Entry entry;
  entry.kind = kind;
  entry.id = join(gpus, "") + std::string(cpu_list);
  entry.user = user;
  entry.stage = ledger::Stage::kHolding;
  ledger::name_cards(entry, make_node({}), gpus);
  entry.taken = entry.cards;
  entry.loads.assign(gpus.size(), 1);
  entry.cpus = entry.narrowing.cpus = cpus(cpu_list);
  return entry;
}

Plan plan_beside(const std::string& flags, const ledger::Entries& others) {
  Scene scene{.flags = flags};
  const ledger::Narrowing narrowing = ledger::keep_apart(scene.plan(), others);
  const Ints left_out = filtered(first_numbers(4), [&](int gpu) {
    return holds(narrowing.left_out, ledger::card_name(scene.node, gpu));
  });
  if (!left_out.empty()) scene.flags += " exclude-gpus=" + join(left_out, ",");
  if (!narrowing.cpus.empty()) scene.flags += " cpus=" + narrowing.cpus.list();
  return scene.plan();
}

TEST(Spreading, ALoneLaunchIsNotNarrowed) {
  for (const char* flags : {"", "ranks=3", "gpus-per-rank=1", "ranks=8 cores-per-rank=1"})
    EXPECT_TRUE(ledger::keep_apart(Scene{.flags = flags}.plan(), {}).empty()) << flags;
}

TEST(Spreading, ReservedCardsAndCoresAreLeftOutWhileOthersRemain) {
  const auto reserved = neighbour(ledger::Kind::kReservation, {0, 1}, "0-3");
  EXPECT_EQ(describe_seats(plan_beside("ranks=2", {reserved})), "2:4-5 3:6-7");
  const auto all = neighbour(ledger::Kind::kReservation, {0, 1, 2, 3}, "0-7");
  const Plan plan = plan_beside("ranks=4", {all});
  EXPECT_EQ(describe_seats(plan), Scene{.flags = "ranks=4"}.seats());
  EXPECT_EQ(ledger::clashes(ledger::entry_for(plan), {all}).at(0).id, "reserved-gpu");
}

TEST(Spreading, LaunchesOfOneCardFillTheNodeEvenly) {
  ledger::Entries others;
  Ints loads(4);
  for (int launch = 1; launch <= 12; ++launch) {
    const Plan plan = plan_beside("gpus-per-rank=1", others);
    others.push_back(ledger::entry_for(plan));
    ++loads.at(plan.seats.front().gpus.at(0));
    EXPECT_LE(std::ranges::max(loads) - std::ranges::min(loads), 1) << launch;
  }
}

TEST(Spreading, LaunchesThatAskForCoresGetUnusedOnes) {
  ledger::Entries others;
  IdSet used;
  for (int launch = 0; launch < 4; ++launch) {
    others.push_back(ledger::entry_for(plan_beside("gpus-per-rank=1 cores-per-rank=2", others)));
    EXPECT_FALSE(used.intersects(others.back().cpus)) << launch;
    used |= others.back().cpus;
  }
}

TEST(Spreading, AMapIsObeyedWhoeverHasTheCard) {
  const Plan plan = plan_beside("ranks=1 map-gpu=0", {neighbour(ledger::Kind::kReservation, {0}, "0-1")});
  EXPECT_EQ(plan.seats.front().gpus, Ints{0});
}

TEST(Spreading, OnlyTimeSlicingWithOnesOwnLaunchIsNamed) {
  ledger::Entry own = neighbour(ledger::Kind::kRun, {0}, "0");
  ledger::Entry other = neighbour(ledger::Kind::kRun, {0}, "1");
  EXPECT_THAT(ledger::clashes(own, {other}).at(0).remedy, testing::HasSubstr("--reserve 1/N"));
  EXPECT_THAT(ledger::clashes(own, {neighbour(ledger::Kind::kRun, {0}, "1", 7)}), testing::IsEmpty());
  own.under_mps = other.under_mps = true;
  EXPECT_THAT(ledger::clashes(own, {other}), testing::IsEmpty());
}

/// What each of so many batches takes, as "GPU:CPUS" for each card and a bar between batches.
std::string division(int batches, ledger::Entries entries = {}) {
  const Node node = make_node({});
  std::vector<ledger::Unit> units;
  for (int gpu = 0; gpu < 4; ++gpu)
    units.push_back({{ledger::card_name(node, gpu)}, cpus(sformat("{}-{}", 2 * gpu, 2 * gpu + 1))});
  for (int i = 0; i < batches; ++i) {
    entries.insert(entries.begin() + i, neighbour(ledger::Kind::kBatch, {0, 1, 2, 3}, "0-7"));
    entries[i].id = std::to_string(i);
  }
  Strings parts;
  for (int i = 0; i < batches; ++i) {
    Strings seats;
    for (const auto& unit :
         ledger::divide_among_batches(entries[i], units, without(entries, {entries[i]}), node))
      seats.push_back(entries[i].labels_of(unit.cards) + ":" + unit.cpus.list());
    parts.push_back(join(seats, " "));
  }
  return join(parts, " | ");
}

TEST(Spreading, BatchesDivideCardsAndThenCores) {
  EXPECT_EQ(division(1), "0:0-1 1:2-3 2:4-5 3:6-7");
  EXPECT_EQ(division(2), "0:0-1 2:4-5 | 1:2-3 3:6-7");
  EXPECT_EQ(division(5), "0:0 | 1:2-3 | 2:4-5 | 3:6-7 | 0:1");
  EXPECT_EQ(division(2, {neighbour(ledger::Kind::kReservation, {0, 1, 2}, "0-5")}), "3:6 | 3:7");
}

}  // namespace
}  // namespace gpuseat::test
