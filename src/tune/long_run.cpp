#include "tune/long_run.h"

#include "placement/shares.h"

namespace gpuseat::tune {
namespace {

/// Processes that take turns gain only by filling each other's gaps.
constexpr int kMostWithoutMps = 4;

struct Leader {
  Candidate choice;
  double score = 0;

  [[nodiscard]] bool beats(const Leader& other) const { return score > other.score * 1.02; }
};

class LongRunSearch {
 public:
  LongRunSearch(const Space& space, const SweepRunner& run, Search& search)
      : space_(space), run_(run), search_(search) {}

  void go() {
    const Ints& shares = space_.shares;
    // A quarter pays for most small programs. If it does, an eighth may too, and otherwise a half.
    const int quarter = position(shares, placement::usual_share(shares, 8));
    sweep_share(0);
    if (quarter > 0) sweep_share(quarter);
    const int third = leader_ && leader_->choice.share == shares[quarter] ? quarter + 1 : quarter - 1;
    if (third > 0 && third < length(shares)) sweep_share(third);
    if (!leader_) return;
    try_as_it_will_run(*leader_);
    search_.prefer(leader_->choice);
  }

 private:
  std::optional<Leader> measure(const Candidate& choice, bool sweeps) {
    Sweep sweep(choice.per_gpu, sweeps);
    const bool is_sound = run_(choice, sweep);
    if (!is_sound || sweep.scores().empty()) return std::nullopt;
    Leader found{choice};
    for (const auto& [count, score] : sweep.scores()) {
      found.choice.per_gpu = count;
      search_.record(found.choice, score.mean());
    }
    found.choice.per_gpu = sweep.best();
    found.score = sweep.scores().at(sweep.best()).mean();
    return found;
  }

  void sweep_share(int at) {
    const auto sync = space_.vary_sync ? std::optional(SyncMode::kYield) : std::nullopt;
    // After a failure, which may be one of memory, fewer get their chance.
    for (int tries = 0; tries < 2 && copies_ > 1; ++tries) {
      const auto found =
          measure({copies_, space_.with_mps, space_.shares[at], space_.connections, sync}, true);
      if (found && (!leader_ || found->beats(*leader_))) leader_ = found;
      if (found || at > 0) return;
      copies_ /= 2;
    }
  }

  /// With no held copies beside them they have more cores each, and may do as well by spinning.
  void try_as_it_will_run(const Leader& leader) {
    Candidate spinning = leader.choice;
    // Those that outnumber their cores gain by yielding.
    if (!spinning.sync || spinning.per_gpu > space_.cores_per_gpu) return;
    spinning.sync.reset();
    const auto found = measure(spinning, false);
    if (found && !leader.beats(*found)) leader_ = found;
  }

  const Space& space_;
  const SweepRunner& run_;
  Search& search_;
  int copies_ = space_.with_mps ? space_.most_per_gpu : std::min(space_.most_per_gpu, kMostWithoutMps);
  std::optional<Leader> leader_;
};

}  // namespace

void search_long_run(const Space& space, const SweepRunner& run, Search& search) {
  LongRunSearch(space, run, search).go();
}

}  // namespace gpuseat::tune
