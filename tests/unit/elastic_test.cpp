// An elastic reservation with its real guard and ledger, on a described node.
#include <gmock/gmock.h>

#include "ledger/own_request.h"
#include "reserve/reservation.h"
#include "support/scratch.h"

namespace gpuseat::test {
namespace {

TEST(Elastic, TakesCardsAsTheyComeFreeAndHearsOfOneWhoseTurnItIs) {
  const Scratch scratch;
  config::Settings settings;
  settings.offer("topology", {{GPUSEAT_SOURCE_DIR "/examples/eight-gpus.xml"}});
  for (const char* name : {"reserve-dir", "runtime-dir"}) settings.offer(name, {{scratch.path()}});
  settings.offer("cpus", {{"keep"}});
  settings.offer("gpus", {{"0-3"}});
  const Options whole = config::read_options(settings);
  const auto reserve = [&](int least, int most, Options& options) {
    Environment env;
    return reserve::Reservation({.count = least, .most = most, .history_directory = scratch.path()}, {},
                                options = whole, env, [](std::string_view, const std::string&) {});
  };
  Options others;
  Options own;
  const reserve::Reservation other = reserve(2, 0, others);
  reserve::Reservation elastic = reserve(1, 3, own);
  EXPECT_EQ(own.gpus.size(), 2);
  EXPECT_EQ(elastic.take_more(), Strings());
  other.release();
  EXPECT_EQ(elastic.take_more().size(), 3);
  EXPECT_EQ(elastic.cards_wanted_back().count, 0);

  ledger::Ledger ledger(scratch.path());
  const ledger::OwnRequest urgent(ledger, reserve::request_for({.count = 3, .priority = 1}, whole, {}));
  EXPECT_EQ(elastic.cards_wanted_back().count, 2);
  elastic.release();
}

}  // namespace
}  // namespace gpuseat::test
