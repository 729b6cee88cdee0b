// The search for shared links, on made-up cards.
#include "measure/bandwidth.h"

#include <gmock/gmock.h>

namespace gpuseat::test {
namespace {

TEST(SharedLinks, APauseOfTheMachineNeitherMakesNorHidesOne) {
  for (int pause = 0; pause < 16; ++pause) {
    int measured = 0;
    const auto links = measure::find_shared_links({4, 5, 6}, [&](const Ints& ranks) {
      const double rate = ranks == Ints{1, 2} ? 25 : 25 * length(ranks);
      const int since = measured++ - pause;
      return since == 0 || since == 1 ? rate / 5 : rate;
    });
    ASSERT_EQ(length(links), 1) << pause;
    EXPECT_EQ(links[0].gpus, (Ints{5, 6}));
    EXPECT_EQ(links[0].apart, 50);
    EXPECT_EQ(links[0].together, 25);
  }
}

}  // namespace
}  // namespace gpuseat::test
