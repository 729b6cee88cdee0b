#include "tune/search.h"

#include "search/climb.h"

namespace gpuseat::tune {
namespace {

/// A trial takes whole runs, so there are few, and they lie far apart.
constexpr search::Climb::Steps kWideSteps{2, 4.0 / 3};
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

void Search::record(const Candidate& choice, double score) {
  TrialFinding& finding = enter(choice);
  if (finding.scores.count() == 0) finding.first_score = score;
  finding.scores.add(score);
}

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

/// Replays the climb over the trials so far. Each number counts with its first trial, so that the path stays.
std::optional<int> Search::next_count() const {
  const auto first_with = [&](int count) {
    return std::ranges::find(findings_, count, [](const TrialFinding& one) { return one.choice.per_gpu; });
  };
  search::Climb climb(1, kWideSteps);
  std::optional<int> count = std::min(space_.ranks ? 2 : 4, space_.most_per_gpu);
  int most = space_.most_per_gpu;
  for (Ints path; count > 1 && first_with(*count) != findings_.end();) {
    // Noise may have it go back and forth.
    if (std::ranges::count(path, *count) > 1) return std::nullopt;
    path.push_back(*count);
    const TrialFinding& tried = *first_with(*count);
    const int best = climb.best();
    const double gain = tried.stands() ? tried.first_score / first_with(best)->first_score : 1e-3;
    climb.record(*count, {std::log(*count > best ? gain / kWorthClimbing : gain)}, 0);
    // Where processes spin while they wait, more of them than cores must have earned their trial.
    if (!space_.yields && *count > best && *count >= space_.cores_per_gpu && gain < 1.5)
      most = std::min(most, *count);
    const bool is_below_cores = climb.best() < space_.cores_per_gpu && space_.cores_per_gpu > 4;
    count = climb.next(2, is_below_cores ? std::min(most, space_.cores_per_gpu) : most, 0);
  }
  return count > 1 ? count : std::nullopt;
}

std::vector<Candidate> Search::variations(const Candidate& centre) const {
  std::vector<Candidate> near;
  const int count = centre.per_gpu;
  const int at = position(space_.shares, centre.share);
  if (centre.mps && at > 0) near.push_back({count, true, space_.shares[at - 1], centre.connections});
  // Shares that add up to less than the card leave some of it idle.
  if (centre.mps && at >= 0 && at + 1 < length(space_.shares) && count * space_.shares[at + 1] >= 100)
    near.push_back({count, true, space_.shares[at + 1], centre.connections});
  if (space_.vary_connections)
    near.insert(space_.short_tasks ? near.begin() : near.end(), {count, centre.mps, centre.share, 1});
  if (space_.vary_sync && centre.mps && count > space_.cores_per_gpu)
    near.push_back({count, true, centre.share, centre.connections, SyncMode::kSpin});
  return near;
}

std::vector<Candidate> Search::explorations() const {
  if (findings_.empty()) return {usual(1)};
  const std::optional<int> count = next_count();
  if (findings_.size() < 2) return count ? std::vector{usual(*count)} : std::vector<Candidate>();
  // Even where one process leads, the best of the others may lead to something better.
  const auto shared =
      filtered(ranked(), [](const TrialFinding* finding) { return finding->choice.per_gpu > 1; });
  const Candidate centre = shared.empty() ? findings_[1].choice : shared.front()->choice;
  std::vector<Candidate> choices = variations(centre);
  const auto has_more = [&](const TrialFinding& finding) { return finding.choice.per_gpu > count; };
  if (count && std::ranges::none_of(findings_, has_more)) {
    choices.insert(choices.begin(), usual(*count));
  } else if (count) {
    // Between two that were tried, the best share so far is the better guess.
    const bool fills_card = *count * centre.share >= 100;
    choices.insert(
        std::ranges::find(choices, centre.share, &Candidate::share),
        fills_card ? Candidate{*count, centre.mps, centre.share, centre.connections} : usual(*count));
  }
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
