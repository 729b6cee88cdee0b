// Whose turn it is for cards and parts of cards, and the ledger's formats.
#include "ledger/turns.h"

#include <gmock/gmock.h>

#include <random>

#include "ledger/cards.h"
#include "os/files.h"
#include "os/memory.h"
#include "support/nodes.h"

namespace gpuseat::test {
namespace {

using admit::Part;
using ledger::Entry;
using ledger::Stage;

constexpr int kCardMib = 16000;

/// Requests for cards with four cores each, which are served as their guards would serve them.
class Queue {
 public:
  explicit Queue(int cards) : offer_{make_node({1, 1, 4 * cards, 1, Ints(cards, 0)}), first_numbers(cards)} {
    for (int card = 0; card < cards; ++card)
      offer_.cpus.push_back(cpus(sformat("{}-{}", 4 * card, 4 * card + 3)));
  }

  /// Returns its id.
  std::string add(Entry request) {
    request.id = std::to_string(++made_);
    ledger::name_cards(request, offer_.node, offer_.gpus);
    request.memories.assign(request.cards.size(), kCardMib);
    all_.push_back(request);
    serve();
    return request.id;
  }

  void end(const std::string& id) {
    std::erase_if(all_, [&](const Entry& entry) { return entry.id == id; });
    serve();
  }

  /// "GPUS:CPUS", or "waits".
  [[nodiscard]] std::string state_of(const std::string& id) const {
    const Entry& entry = *std::ranges::find(all_, id, &Entry::id);
    return entry.stage == Stage::kWaiting ? "waits" : entry.labels_of(entry.taken) + ":" + entry.cpus.list();
  }
  std::string ask(const Entry& request) { return state_of(add(request)); }
  [[nodiscard]] const ledger::Entries& all() const { return all_; }
  [[nodiscard]] const ledger::Offer& offer() const { return offer_; }

 private:
  void serve() {
    for (Entry& entry : all_) {
      const Strings open = without(ledger::standing_of(entry, all_, 0).open, entry.unavailable);
      if (entry.stage != Stage::kWaiting || length(open) < entry.count) continue;
      static_cast<ledger::State&>(entry) = ledger::choose(entry, open, all_, offer_, {});
      entry.stage = Stage::kHolding;
    }
  }

  ledger::Offer offer_;
  ledger::Entries all_;
  int made_ = 0;
};

Entry whole_cards(int count, uid_t user = 1) {
  Entry entry;
  entry.count = count;
  entry.user = user;
  return entry;
}

Entry part_of_card(Part part, uid_t user = 1, bool admits_other_users = false) {
  Entry entry = whole_cards(1, user);
  entry.part = part;
  entry.admits_other_users = admits_other_users;
  return entry;
}

Entry limited(Entry entry, double seconds) {
  entry.time_limit = seconds;
  return entry;
}

TEST(Turns, AShortRequestBackfillsOnlyWhereItDelaysNobody) {
  Queue queue(2);
  const std::string holder = queue.add(limited(whole_cards(1), 60));
  const std::string large = queue.add(whole_cards(2));
  EXPECT_EQ(queue.ask(whole_cards(2)), "waits");
  EXPECT_EQ(queue.ask(limited(whole_cards(2), 2)), "waits");
  const std::string small = queue.add(limited(whole_cards(1), 60));
  EXPECT_EQ(queue.state_of(small), "1:4-7");
  queue.end(small);
  EXPECT_EQ(queue.ask(limited(whole_cards(1), 61)), "waits");
  EXPECT_EQ(queue.ask(whole_cards(1)), "waits");
  queue.end(holder);
  EXPECT_EQ(queue.state_of(large), "0,1:0-7");
}

TEST(Turns, OneThatIsItselfKeptWaitingDoesNotPreventBackfill) {
  Queue queue(2);
  queue.add(limited(whole_cards(1), 60));
  queue.add(whole_cards(2));
  EXPECT_EQ(queue.ask(whole_cards(1)), "waits");
  EXPECT_EQ(queue.ask(limited(whole_cards(1), 61)), "waits");
  EXPECT_EQ(queue.ask(limited(whole_cards(1), 2)), "1:4-7");
}

TEST(Turns, NothingBackfillsBesideAHolderThatMayEndAtOnce) {
  Queue queue(2);
  queue.add(whole_cards(1));
  queue.add(whole_cards(2));
  EXPECT_EQ(queue.ask(limited(whole_cards(1), 1)), "waits");
}

TEST(Turns, BackfillLooksOnlySoFarAndWatchesTheOneThatKeepsItOut) {
  Queue queue(2);
  queue.add(limited(whole_cards(1), 60));
  const std::string first = queue.add(whole_cards(2));
  for (int i = 0; i < ledger::kBackfillDepth; ++i) queue.add(whole_cards(2));
  const std::string small = queue.add(limited(whole_cards(1), 2));
  const ledger::Standing standing = ledger::standing_of(queue.all().back(), queue.all(), 0);
  EXPECT_TRUE(standing.behind_others);
  ASSERT_EQ(standing.blockers.size(), 2);
  EXPECT_EQ(standing.blockers.back()->id, first);
  queue.end(first);
  EXPECT_EQ(queue.state_of(small), "1:4-7");
}

TEST(Turns, PartsFillTheFullestCardThatHasRoomWithCoresOfTheirOwn) {
  Queue queue(2);
  EXPECT_EQ(queue.ask(part_of_card({0.5})), "0:0-1");
  EXPECT_EQ(queue.ask(part_of_card({0.25})), "0:2");
  EXPECT_EQ(queue.ask(part_of_card({0.5})), "1:4-5");
  EXPECT_EQ(queue.ask(part_of_card({0.25})), "0:3");
  EXPECT_EQ(queue.ask(part_of_card({0.5})), "1:6-7");
  EXPECT_EQ(queue.ask(part_of_card({0.5})), "waits");
}

TEST(Turns, AnyNumberOfEqualPartsFillsACardExactly) {
  for (int parts = 2; parts <= ledger::kMostParts; ++parts) {
    Queue queue(1);
    for (int i = 0; i < parts; ++i) ASSERT_NE(queue.ask(part_of_card({1.0 / parts})), "waits") << parts;
    EXPECT_EQ(queue.ask(part_of_card({1.0 / parts})), "waits") << parts;
  }
}

TEST(Turns, MemoryAndFractionsCountAgainstEachOther) {
  Queue queue(1);
  EXPECT_EQ(queue.ask(part_of_card({0, kCardMib * 3 / 4})), "0:0-2");
  const std::string half = queue.add(part_of_card({0.5}));
  EXPECT_EQ(queue.state_of(half), "waits");
  queue.end(half);
  EXPECT_EQ(queue.ask(part_of_card({0.1, kCardMib / 4})), "0:3");
  EXPECT_EQ(queue.ask(part_of_card({0.1, 1})), "waits");
}

TEST(Turns, AWaiterKeepsItsTurnWhileItsFileIsMissing) {
  Queue queue(1);
  for (int i = 0; i < 4; ++i) queue.add(whole_cards(1));
  ledger::Entries all = queue.all();
  const Entry first = all[1];
  const Entry second = all[2];
  all.erase(all.begin() + 2);
  EXPECT_EQ(ledger::why_waiting(second, all), "behind " + first.id + ", and GPU 0 held by " + all[0].id);
  all.erase(all.begin(), all.begin() + 2);
  EXPECT_EQ(ledger::standing_of(first, all, 0).open, first.cards);
}

TEST(Turns, UsersShareACardOnlyIfBothMay) {
  for (const auto& [first, second] : {std::pair(false, false), {true, false}, {false, true}, {true, true}}) {
    Queue queue(1);
    queue.add(part_of_card({0.5}, 1, first));
    EXPECT_EQ(queue.ask(part_of_card({0.5}, 2, second)), first && second ? "0:2-3" : "waits");
  }
}

TEST(Turns, AUsersOwnCardGoesBeforeAnothersThatIsLessBusy) {
  Queue queue(2);
  queue.add(part_of_card({0.25}, 2, true));
  queue.add(part_of_card({0.75}, 1, true));
  EXPECT_EQ(queue.ask(part_of_card({0.25}, 1, true)), "1:7");
}

TEST(Turns, PartsDoNotStarveAWholeCard) {
  Queue queue(1);
  const std::string first = queue.add(part_of_card({0.25}));
  const std::string whole = queue.add(whole_cards(1));
  const std::string later = queue.add(part_of_card({0.25}));
  EXPECT_EQ(ledger::why_waiting(queue.all().back(), queue.all()), "behind " + whole);
  queue.end(first);
  EXPECT_EQ(queue.state_of(whole), "0:0-3");
  EXPECT_EQ(queue.state_of(later), "waits");
}

TEST(Turns, AWaiterThatCannotBeServedHoldsNobodyUp) {
  Queue queue(2);
  Entry blocked = whole_cards(2);
  blocked.unavailable = {ledger::card_name(queue.offer().node, 0)};
  EXPECT_EQ(queue.ask(blocked), "waits");
  EXPECT_NE(queue.ask(whole_cards(1)), "waits");
}

TEST(Turns, OfTwoThatAnnounceTheSameCoresOrCardEachSeesTheClash) {
  for (const Entry& request : {whole_cards(1), part_of_card({0.25})}) {
    Queue queue(1);
    queue.add(request);
    ledger::Entries both{queue.all().front(), queue.all().front()};
    both.back().id = "twin";
    for (const Entry& own : both) EXPECT_TRUE(ledger::is_contested(own, both, queue.offer()));
    EXPECT_FALSE(ledger::is_contested(both.front(), queue.all(), queue.offer()));
  }
}

void expect_nothing_given_twice(const ledger::Entries& all) {
  std::map<std::string, Part> given;
  std::map<std::string, uid_t> users;
  for (const Entry& entry : all) {
    for (const std::string& card : entry.taken) {
      EXPECT_LE(given[card].fraction += entry.demand_on(card).fraction, 1.0001);
      EXPECT_LE(given[card].memory_mib += entry.demand_on(card).memory_mib, kCardMib);
      EXPECT_EQ(users.emplace(card, entry.user).first->second, entry.user);
    }
  }
}

TEST(Turns, AtRandomNothingIsGivenTwiceAndAllAreServedInOrder) {
  std::mt19937 random(11);  // NOLINT(cert-msc*): seeded so that it repeats
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  const auto holds_cards = [](const Entry& entry) { return entry.stage == Stage::kHolding; };
  Queue queue(4);
  for (int step = 0; step < 600 || !queue.all().empty(); ++step) {
    if (step < 600 && length(queue.all()) < 3 + below(14)) {
      const uid_t user = below(3);
      queue.add(std::array{whole_cards(1 + below(4), user), part_of_card({1.0 / (2 + below(7))}, user),
                           part_of_card({0, 1 + below(kCardMib)}, user)}
                    .at(below(3)));
    } else {
      const ledger::Entries holders = filtered(queue.all(), holds_cards);
      ASSERT_FALSE(holders.empty()) << "all wait";
      queue.end(holders[below(length(holders))].id);
    }
    expect_nothing_given_twice(queue.all());
    ASSERT_TRUE(std::ranges::is_partitioned(queue.all(), holds_cards)) << "one was overtaken";
  }
}

TEST(Turns, StartsAreEstimatedFromTheLimitsOfThoseAhead) {
  Queue queue(2);
  queue.add(limited(whole_cards(1), 100));
  queue.add(limited(whole_cards(1), 300));
  queue.add(limited(whole_cards(2), 50));
  queue.add(limited(part_of_card({0.5}), 10));
  queue.add(whole_cards(1));
  queue.add(whole_cards(2));
  EXPECT_EQ(ledger::latest_starts(queue.all(), 20),
            (std::map<std::string, double>{{"3", 300}, {"4", 350}, {"5", 350}}));
}

Entry capped(Entry entry, ledger::Caps caps) {
  entry.caps = caps;
  return entry;
}

TEST(Turns, OneThatWaitsForItsUsersCapKeepsCardsFromThatUserAlone) {
  Queue queue(4);
  const std::string first = queue.add(capped(whole_cards(1), {.gpus = 2}));
  const std::string pair = queue.add(capped(whole_cards(2), {.gpus = 2}));
  EXPECT_EQ(ledger::why_waiting(queue.all().back(), queue.all()),
            "its user holds 1 of the 2 GPUs that the site allows, and GPU 0 held by " + first);
  EXPECT_EQ(queue.ask(capped(whole_cards(1), {.gpus = 2})), "waits");
  EXPECT_NE(queue.ask(capped(whole_cards(1, 2), {.gpus = 2})), "waits");
  queue.end(first);
  EXPECT_NE(queue.state_of(pair), "waits");
}

Entry elastic(int least, int most) {
  Entry entry = whole_cards(least);
  entry.most = most;
  return entry;
}

TEST(Turns, AnElasticRequestTakesWhatIsFreeAndThenWhatNobodyWaitsFor) {
  Queue queue(4);
  const std::string other = queue.add(whole_cards(2, 2));
  EXPECT_EQ(queue.ask(elastic(1, 3)), "2,3:8-15");
  EXPECT_THAT(ledger::cards_to_gain(queue.all().back(), queue.all()), testing::IsEmpty());
  queue.end(other);
  EXPECT_EQ(ledger::cards_to_gain(queue.all().front(), queue.all()).size(), 1);
  queue.add(whole_cards(3, 2));
  EXPECT_THAT(ledger::cards_to_gain(queue.all().front(), queue.all()), testing::IsEmpty());
}

TEST(Turns, AnElasticRequestGivesBackWhatLetsAnotherUserOrAHigherPriorityStart) {
  const auto wanted_back_by = [](Entry waiter, int priority = 0) {
    Queue queue(4);
    queue.add(elastic(1, 4));
    waiter.priority = priority;
    queue.add(waiter);
    return ledger::cards_to_give_back(queue.all().front(), queue.all()).count;
  };
  EXPECT_EQ(wanted_back_by(whole_cards(2, 2)), 2);
  EXPECT_EQ(wanted_back_by(whole_cards(4, 2)), 0);
  EXPECT_EQ(wanted_back_by(whole_cards(1, 2), -1), 0);
  EXPECT_EQ(wanted_back_by(whole_cards(1)), 0);
  EXPECT_EQ(wanted_back_by(whole_cards(1), 1), 1);
}

TEST(Turns, WaitersAreCancelledFromTheBackAndBeforeHolders) {
  ledger::Entries all(3);
  all[0].id = "urgent";
  all[1].id = "holder";
  all[1].stage = Stage::kHolding;
  all[2].id = "waiter";
  Strings ids{"holder", "job", "urgent", "waiter"};
  do {
    ASSERT_THAT(ledger::order_of_cancelling(ids, all),
                testing::ElementsAre("job", "waiter", "urgent", "holder"));
  } while (std::ranges::next_permutation(ids).found);
  EXPECT_THAT(ledger::order_of_cancelling({"job", "follower"}, all), testing::ElementsAre("follower", "job"));
}

TEST(Order, GoesByPriorityThenHoldingsThenRecentUseUntilOneIsOverdue) {
  Queue queue(1);
  for (const uid_t user : {1, 1, 2, 3, 3, 2}) queue.add(whole_cards(1, user));
  ledger::Entries all = queue.all();
  for (int i = 0; i < length(all); ++i) all[i].arrival = i;
  all.back().priority = 1;
  // User 3 has had more, but long before.
  const double now = 10 * ledger::kHalfLifeSeconds;
  all.front().since = static_cast<std::uint64_t>(now - 60);
  const std::map<uid_t, ledger::RecentUse> recent{{2, {100, now}},
                                                  {3, {700, now - 3 * ledger::kHalfLifeSeconds}}};
  const auto waiters_at = [&](double time) {
    ledger::Order(all, recent, time, now).sort(all);
    std::string ids;
    for (const Entry& entry : all) ids += entry.stage == Stage::kWaiting ? entry.id : "";
    return ids;
  };
  EXPECT_EQ(waiters_at(now), "64532");
  EXPECT_EQ(waiters_at(now + 2 * ledger::kOverdueSeconds), "62345");
}

TEST(HostMemory, IsTheLeastThatTheMachineAndEachCgroupLeave) {
  std::map<std::string, std::string> files{{"/proc/meminfo", "MemFree: 1 kB\nMemAvailable: 8388608 kB\n"},
                                           {"/proc/self/cgroup", "0::/user/job\n"},
                                           {"/sys/fs/cgroup/user/job/memory.max", "max\n"}};
  const auto read = [&](const std::string& path) {
    return files.contains(path) ? std::optional(files.at(path)) : std::nullopt;
  };
  EXPECT_EQ(os::available_memory_mib(read), 8192);
  files.insert({{"/sys/fs/cgroup/user/memory.max", "4294967296\n"},
                {"/sys/fs/cgroup/user/memory.current", "3221225472\n"},
                {"/sys/fs/cgroup/user/memory.stat", "anon 1\ninactive_file 1073741824\n"}});
  EXPECT_EQ(os::available_memory_mib(read), 2048);
  files["/proc/self/cgroup"] += "4:memory:/\n";
  files["/sys/fs/cgroup/memory/memory.limit_in_bytes"] = "1073741824\n";
  EXPECT_EQ(os::available_memory_mib(read), 1024);
}

Entry sample_entry(const std::string& name) {
  return ledger::parse_entry(os::read_file(GPUSEAT_SOURCE_DIR "/tests/samples/" + name).value()).value();
}

TEST(LedgerFormats, ARequestOfVersion4MayBeForAJobWithoutAProcessOrAGpu) {
  const Entry entry = sample_entry("request-v4");
  EXPECT_EQ(std::tuple(entry.stage, entry.count, entry.is_queued_job), std::tuple(Stage::kWaiting, 0, true));
  EXPECT_EQ(ledger::parse_entry(ledger::entry_text(entry)), entry);
}

TEST(LedgerFormats, ARequestOfVersion3) {
  const Entry entry = sample_entry("request-v3");
  EXPECT_EQ(std::tuple(entry.stage, entry.labels_of(entry.taken), entry.priority, entry.time_limit,
                       entry.command_words),
            std::tuple(Stage::kHolding, "0,1", 5, 3600, 3));
  EXPECT_EQ(ledger::parse_entry(ledger::entry_text(entry)), entry);
}

TEST(LedgerFormats, ARequestOfVersion2MayBeForAPart) {
  const Entry entry = sample_entry("request-v2");
  EXPECT_EQ(entry.labels_of(entry.taken) + ":" + entry.cpus.list(), "1:8-9");
  EXPECT_EQ(entry.demand_on(entry.taken.front()), (Part{0.25, 20000}));
  EXPECT_TRUE(entry.admits_other_users);
  EXPECT_EQ(ledger::parse_entry(ledger::entry_text(entry)), entry);
}

TEST(LedgerFormats, ALaunchOfVersion1) {
  const Entry entry = sample_entry("launch-v1");
  EXPECT_EQ(std::tuple(entry.kind, entry.size, entry.ranks.at(1).pid, entry.under_mps, entry.loads),
            std::tuple(ledger::Kind::kRun, 2, 4712, true, Ints{2}));
  EXPECT_EQ(entry.narrowing, (ledger::Narrowing{{"0000:18:00.0"}, cpus("8-15")}));
  EXPECT_EQ(ledger::parse_entry(ledger::entry_text(entry)), entry);
}

TEST(LedgerFormats, ALaunchOfVersion2CountsTheWordsOfItsCommand) {
  Entry entry = sample_entry("launch-v1");
  entry.command_words = 3;
  EXPECT_EQ(sample_entry("launch-v2"), entry);
}

TEST(LedgerFormats, AnObstacleCannotAddLines) {
  Entry entry = sample_entry("request-v2");
  entry.obstacle = "./app\ncancel\npriority 1000";
  const Entry read = ledger::parse_entry(ledger::entry_text(entry)).value();
  EXPECT_EQ(std::pair(read.cancelled, read.priority), std::pair(false, 0));
}

}  // namespace
}  // namespace gpuseat::test
