#include "tune/search.h"

namespace gpuseat::tune {
namespace {

constexpr double kWorthClimbing = 1.03;
constexpr double kWorthSharing = 0.025;  // it costs cores and memory, and a fault spreads
constexpr double kAssumedNoise = 0.02;
constexpr double kNotWorthKnowing = 0.01;
constexpr int kMostRuns = 3;

}  // namespace

Search::Search(Space space) : space_(std::move(space)) {}

/// The share nearest to 200 / n is a fair first guess.
Candidate Search::usual(int per_gpu) const {
  const bool mps = space_.with_mps && (per_gpu > 1 || !space_.without_mps);
  const auto nearer = [&](int one, int other) {
    return std::abs(one * per_gpu - 200) < std::abs(other * per_gpu - 200);
  };
  const int share =
      mps && per_gpu > 1 ? *std::min_element(space_.shares.begin(), space_.shares.end(), nearer) : 100;
  return {per_gpu, mps, share, space_.connections};
}

const TrialFinding* Search::find(const Candidate& choice) const {
  const auto found = std::find_if(findings_.begin(), findings_.end(),
                                  [&](const TrialFinding& finding) { return finding.choice == choice; });
  return found == findings_.end() ? nullptr : &*found;
}

TrialFinding& Search::enter(const Candidate& choice) {
  ++trials_;
  const TrialFinding* known = find(choice);
  return known == nullptr ? findings_.emplace_back(TrialFinding{choice})
                          : findings_[known - findings_.data()];
}

void Search::record(const Candidate& choice, double score) { enter(choice).scores.add(score); }
void Search::reject(const Candidate& choice, const std::string& reason) { enter(choice).rejection = reason; }

Candidate Search::keep_to_cores(int per_gpu) {
  space_ = {.most_per_gpu = space_.most_per_gpu,
            .cores_per_gpu = space_.cores_per_gpu,
            .connections = space_.connections,
            .ranks = space_.ranks,
            .trials = space_.trials};
  return usual(per_gpu);
}

std::vector<const TrialFinding*> Search::ranked() const {
  std::vector<const TrialFinding*> standing;
  for (const TrialFinding& finding : findings_) {
    if (finding.stands()) standing.push_back(&finding);
  }
  std::stable_sort(standing.begin(), standing.end(), [](const TrialFinding* one, const TrialFinding* other) {
    return one->scores.mean() > other->scores.mean();
  });
  return standing;
}

std::optional<double> Search::noise() const {
  double squares = 0;
  int freedom = 0;
  for (const TrialFinding* finding : ranked()) {
    squares +=
        std::pow(finding->scores.deviation() / finding->scores.mean(), 2) * (finding->scores.count() - 1);
    freedom += finding->scores.count() - 1;
  }
  return freedom == 0 ? std::nullopt : std::optional(std::sqrt(squares / freedom));
}

/// Two standard errors of their ratio.
double Search::margin(const TrialFinding& one, const TrialFinding& other) const {
  return 2 * noise().value_or(kAssumedNoise) *
         std::sqrt(1.0 / one.scores.count() + 1.0 / other.scores.count());
}

const TrialFinding& Search::winner() const {
  const TrialFinding* preferred = preferred_ ? find(*preferred_) : nullptr;
  const TrialFinding& best = preferred != nullptr && preferred->stands() ? *preferred : *ranked().front();
  const TrialFinding& alone = findings_.front();
  return best.scores.mean() / alone.scores.mean() > 1 + std::max(margin(best, alone), kWorthSharing) ? best
                                                                                                     : alone;
}

/// The rungs as far as each has paid, and the next one.
std::vector<Candidate> Search::ladder() const {
  std::vector<Candidate> rungs{usual(1)};
  double best = 0;
  for (const TrialFinding* last = find(rungs.back()); last != nullptr; last = find(rungs.back())) {
    const int count = last->choice.per_gpu;
    if (!last->stands() || last->scores.mean() < best * kWorthClimbing || count >= space_.most_per_gpu) break;
    // Where processes spin while they wait, more of them than cores must have earned their trial.
    if (!space_.yields && count >= space_.cores_per_gpu && last->scores.mean() < best * 1.5) break;
    best = last->scores.mean();
    const int doubled = count == 1 && !space_.ranks ? 4 : 2 * count;
    const bool passes_cores = count < space_.cores_per_gpu && space_.cores_per_gpu > 4;
    rungs.push_back(
        usual(std::min({doubled, space_.most_per_gpu, passes_cores ? space_.cores_per_gpu : doubled})));
  }
  return rungs;
}

std::vector<Candidate> Search::neighbours(const Candidate& centre) const {
  std::vector<Candidate> near;
  const int count = centre.per_gpu;
  const int at = position(space_.shares, centre.share);
  if (centre.mps && at > 0) near.push_back({count, true, space_.shares[at - 1], centre.connections});
  // Shares that add up to less than the card leave some of it idle.
  if (centre.mps && at >= 0 && at + 1 < length(space_.shares) && count * space_.shares[at + 1] >= 100) {
    near.push_back({count, true, space_.shares[at + 1], centre.connections});
  }
  const Candidate one_queue{count, centre.mps, centre.share, 1};
  if (space_.vary_connections && space_.short_tasks) near.insert(near.begin(), one_queue);

  int below = 1;
  int above = std::min(2 * count, space_.most_per_gpu + 1);
  for (const TrialFinding& finding : findings_) {
    const int other = finding.choice.per_gpu;
    if (other < count) below = std::max(below, other);
    if (other > count) above = std::min(above, other);
  }
  std::vector<Candidate> between;
  for (const int other : {(count + above) / 2, (below + count) / 2}) {
    if (other <= 1 || other == below || other == count || other > space_.most_per_gpu) continue;
    between.push_back(
        {other, centre.mps,
         centre.mps ? std::max(centre.share, other * centre.share < 100 ? usual(other).share : 0) : 100,
         centre.connections});
  }
  if (count >= space_.cores_per_gpu) std::reverse(between.begin(), between.end());
  if (space_.vary_connections) between.insert(between.begin() + std::min(length(between), 1), one_queue);
  append(near, between);
  if (space_.vary_sync && centre.mps && count > space_.cores_per_gpu)
    near.push_back({count, true, centre.share, centre.connections, SyncMode::kSpin});
  return near;
}

std::vector<Candidate> Search::explorations() const {
  std::vector<Candidate> choices = ladder();
  if (findings_.size() < 2) return choices;
  // Even where one process leads, the best of the others may lead to something better.
  const auto shared =
      filtered(ranked(), [](const TrialFinding* finding) { return finding->choice.per_gpu > 1; });
  const Candidate centre = shared.empty() ? findings_[1].choice : shared.front()->choice;
  append(choices, neighbours(centre));
  if (space_.with_mps && space_.without_mps) {
    const auto unshared = [](const TrialFinding& finding) {
      return finding.choice.per_gpu > 1 && !finding.choice.mps;
    };
    const bool last_chance = space_.trials > 4 && trials_ >= space_.trials - 2;
    const Candidate time_sliced{centre.per_gpu, false, 100, centre.connections};
    if (std::none_of(findings_.begin(), findings_.end(), unshared))
      choices.insert(last_chance || shared.empty() ? choices.begin() : choices.end(), time_sliced);
  }
  if (space_.vary_connections && space_.short_tasks) choices.push_back({1, usual(1).mps, 100, 1});
  return choices;
}

std::vector<Candidate> Search::repeats() const {
  const std::vector<const TrialFinding*> order = ranked();
  if (order.empty()) return {};
  const TrialFinding& best = *order.front();
  if (!noise()) return {best.choice};
  std::vector<Candidate> choices;
  for (const TrialFinding* rival : order) {
    const double lead = best.scores.mean() / rival->scores.mean() - 1;
    if (rival == &best || margin(best, *rival) - lead < kNotWorthKnowing) continue;
    const TrialFinding& less_known = rival->scores.count() <= best.scores.count() ? *rival : best;
    if (less_known.scores.count() < kMostRuns) choices.push_back(less_known.choice);
  }
  return choices;
}

std::optional<Candidate> Search::next(const Filter& affordable) const {
  if (trials_ >= space_.trials) return std::nullopt;
  std::vector<Candidate> choices =
      filtered(explorations(), [&](const Candidate& choice) { return find(choice) == nullptr; });
  // The last trial is kept for a repeat, without which there is no uncertainty to give.
  const std::vector<Candidate> again = repeats();
  choices.insert(trials_ == space_.trials - 1 && trials_ > 1 && !noise() ? choices.begin() : choices.end(),
                 again.begin(), again.end());
  const auto chosen = std::find_if(choices.begin(), choices.end(), affordable);
  return chosen == choices.end() ? std::nullopt : std::optional(*chosen);
}

}  // namespace gpuseat::tune
