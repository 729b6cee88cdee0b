#include "placement/dealer.h"

namespace gpuseat::placement {
namespace {

struct Portion {
  int claim;
  int count;
};

/// How many items to pass over before each portion, in all, so that portions span the fewest gaps.
Ints skips_that_avoid_gaps(const std::vector<Portion>& portions, const Ints& items, int slack,
                           const Pool& pool) {
  Ints skips(portions.size());
  const auto single = [](const Portion& portion) { return portion.count == 1; };
  if (slack == 0 || std::all_of(portions.begin(), portions.end(), single)) return skips;
  Ints gaps_before(items.size());
  for (int i = 1; i < length(items); ++i)
    gaps_before[i] = gaps_before[i - 1] + pool.gap(items[i - 1], items[i]);

  // cost[s] is the least for the portions so far with at most s items passed over; choice[p][s] reaches it.
  Ints cost(slack + 1);
  std::vector<Ints> choice(portions.size(), Ints(slack + 1));
  int start = 0;
  for (int p = 0; p < length(portions); ++p) {
    for (int skip = 0; skip <= slack; ++skip) {
      const int here =
          cost[skip] + gaps_before[start + skip + portions[p].count - 1] - gaps_before[start + skip];
      const bool better = skip == 0 || here < cost[skip - 1];
      cost[skip] = better ? here : cost[skip - 1];
      choice[p][skip] = better ? skip : choice[p][skip - 1];
    }
    start += portions[p].count;
  }
  for (int p = length(portions) - 1; p >= 0; --p) slack = skips[p] = choice[p][slack];
  return skips;
}

class Dealer {
 public:
  Dealer(const std::vector<CoreClaim>& claims, const Pool& pool)
      : claims_(claims),
        pool_(pool),
        supply_(pool.supply),
        loads_(pool.distances.front().size()),
        hands_(claims.size()) {
    for (const CoreClaim& claim : claims) unmet_ += claim.need;
  }

  std::vector<Ints> deal() {
    for (int reach = 0; unmet_ > 0 && reach <= pool_.reach && reach < INT_MAX; reach = next_reach(reach))
      deal_within(reach);
    return std::move(hands_);
  }

 private:
  [[nodiscard]] int next_reach(int reach) const {
    int next = INT_MAX;
    for (const Ints& row : pool_.distances) {
      for (const int distance : row) next = distance > reach ? std::min(next, distance) : next;
    }
    return next;
  }

  /// Draws one item for every claim before a second for any, and lets the groups take turns.
  Ints draw_in_rounds(NearFlow& flow) {
    std::vector<Ints> waiting(pool_.distances.size());
    for (int claim = 0; claim < length(claims_); ++claim) waiting[claims_[claim].group].push_back(claim);
    Ints got(claims_.size());
    for (bool progress = true; progress;) {
      progress = false;
      std::size_t longest = 0;
      for (Ints& queue : waiting) {
        std::erase_if(queue,
                      [&](int claim) { return length(hands_[claim]) + got[claim] == claims_[claim].need; });
        longest = std::max(longest, queue.size());
      }
      for (std::size_t turn = 0; turn < longest; ++turn) {
        for (int group = 0; group < length(waiting); ++group) {
          if (turn >= waiting[group].size()) continue;
          if (flow.draw(group, 1) == 0) {
            waiting[group].clear();
            continue;
          }
          ++got[waiting[group][turn]];
          --unmet_;
          progress = true;
        }
      }
    }
    return got;
  }

  void deal_within(int reach) {
    NearFlow flow(pool_.distances, reach, loads_, supply_);
    Ints got = draw_in_rounds(flow);
    Ints left(pool_.distances.size());
    for (int zone = 0; zone < length(flow.zones()); ++zone) {
      for (int group = 0; group < length(left); ++group) left[group] = flow.drawn(group, zone);
      std::vector<Portion> portions;
      int total = 0;
      for (int claim = 0; claim < length(claims_); ++claim) {
        const int count = std::min(got[claim], left[claims_[claim].group]);
        if (count == 0) continue;
        portions.push_back({claim, count});
        got[claim] -= count;
        left[claims_[claim].group] -= count;
        total += count;
      }
      hand_out(portions, total, flow.zones()[zone]);
    }
  }

  /// `total` places on the least used of these items, in the items' order.
  Ints least_used(const Ints& items, int total) {
    Ints places;
    for (int level = 0; length(places) < total; ++level) {
      for (const int item : items) {
        if (loads_[item] > level || length(places) == total) continue;
        places.push_back(item);
        if (level == supply_.base) --supply_.extra;
      }
    }
    std::sort(places.begin(), places.end());
    return places;
  }

  void hand_out(const std::vector<Portion>& portions, int total, const Ints& items) {
    const bool shared = pool_.supply.base != 1 || pool_.supply.extra != 0;
    const Ints places = shared ? least_used(items, total) : items;
    // While other claims are unmet, what is left over stays in one piece for them.
    const Ints skips =
        skips_that_avoid_gaps(portions, places, unmet_ > 0 ? 0 : length(places) - total, pool_);
    int start = 0;
    for (int p = 0; p < length(portions); ++p) {
      for (int i = 0; i < portions[p].count; ++i) {
        const int item = places[start++ + skips[p]];
        hands_[portions[p].claim].push_back(item);
        ++loads_[item];
      }
    }
  }

  const std::vector<CoreClaim>& claims_;
  const Pool& pool_;
  Supply supply_;
  Ints loads_;
  std::vector<Ints> hands_;
  int unmet_ = 0;
};

}  // namespace

std::vector<Ints> deal(const std::vector<CoreClaim>& claims, const Pool& pool) {
  return Dealer(claims, pool).deal();
}

}  // namespace gpuseat::placement
