#include "batch/steering.h"

#include "os/memory.h"
#include "placement/shares.h"
#include "placement/sharing.h"

namespace gpuseat::batch {
namespace {

using search::kUsualPerCard;

/// Where too many can be held at once, it costs less to start too many than to wait for more to start.
constexpr int kFirstWithTurns = 16;
/// Shares that add up to more than this limit nothing.
constexpr int kCrowdedShares = 600;

bool leaves_connections_open(const Options& seating, const Environment& env) {
  const std::string name = placement::kConnectionsVariable;
  return !seating.connections && !env.has(name) && !holds(seating.kept_variables, name) &&
         std::ranges::count(seating.added_variables, name, &AddedVariable::name) == 0;
}

std::string curve_text(const search::Autopilot::Finding& finding) {
  Strings others;
  for (const auto& [count, throughput] : finding.curve) {
    if (count != finding.count)
      others.push_back(sformat("{:.0f}% with {}", std::min(100 * throughput, 100.0), count));
  }
  return sformat("By {}, the throughput was {}.",
                 finding.by_launches ? "their kernel launches" : "finished tasks", join(others, ", "));
}

}  // namespace

std::string sharing_text(const std::vector<SharingFound>& findings) {
  Strings sentences;
  for (const auto& [gpus, model, setting, reasons, share_may_pay] : findings) {
    sentences.push_back(
        sformat("GPU {} does best with {} at once{}.", gpus, counted(setting.count, "task"),
                setting.share < 100 ? sformat(", each with a share of {}", setting.share) : ""));
    sentences.insert(sentences.end(), reasons.begin(), reasons.end());
  }
  if (std::ranges::any_of(findings, &SharingFound::share_may_pay))
    sentences.emplace_back("With so many at once, --share auto may get more done.");
  return join(sentences, " ");
}

Steering::Steering(const engine::SeatPool& pool, const Options& seating, int tasks, Ints shares,
                   bool takes_turns, std::function<int(int card)> most_on)
    : pool_(pool),
      seating_(seating),
      passes_cores_(pool.can_pass_cores(seating) && tasks > pool.cores()),
      shares_(std::move(shares)),
      may_use_one_connection_(leaves_connections_open(seating, pool.launch().env)),
      most_on_(std::move(most_on)),
      host_mib_at_start_(os::available_memory_mib()) {
  first_ = std::min(takes_turns ? kFirstWithTurns : kUsualPerCard, pool.seats_by_cores(seating));
  for (const int card : pool.all_cards())
    pilots_.try_emplace(card, std::min(first_, limit_of(card).most), takes_turns);
}

Steering::Steering(const engine::SeatPool& pool, const Options& seating, int per_card,
                   std::function<int(int card)> most_on)
    : Steering(pool, seating, kMostRanks, {}, true, std::move(most_on)) {
  first_ = per_card;
  for (auto& [card, pilot] : pilots_) pilot = search::Autopilot::fixed_at(per_card);
}

Steering::Limit Steering::limit_of(int card) const {
  const int by_cores = passes_cores_ ? pool_.most_by_cores(seating_) : pool_.seats_by_cores(seating_);
  // The tasks that have started evidently fit in memory.
  const int started = pool_.tasks_on(card);
  return std::min({Limit{by_cores, "There are too few cores for more."},
                   Limit{pool_.client_limit(), "MPS takes no more."},
                   Limit{std::max(most_on_(card), started), "No more fit in the GPU's memory."},
                   Limit{std::max(most_by_host_memory_, started), "No more fit in the node's memory."},
                   Limit{is_short_of_time_ ? first_ : kMostRanks,
                         "More would make each task too slow for the time limit."}},
                  [](const Limit& one, const Limit& other) { return one.most < other.most; });
}

search::Supply Steering::supply_of(int card, const Progress& progress) const {
  return {pool_.tasks_on(card),
          holds(pool_.cards(), card) ? divide_up(progress.waiting, pool_.card_count()) : 0,
          limit_of(card).most};
}

int Steering::to_start(int card, const Progress& progress) const {
  return pilots_.at(card).to_start(supply_of(card, progress), progress.now);
}

int Steering::share_for(int count) const {
  if (shares_.empty()) return 100;
  const int usual = position(shares_, placement::usual_share(shares_, std::min(count, kUsualPerCard)));
  return shares_[count * shares_[usual] > kCrowdedShares ? std::min(usual + 1, length(shares_) - 1) : usual];
}

CardSetting Steering::setting(int card, const Progress& progress) const {
  const search::Autopilot& pilot = pilots_.at(card);
  // A task keeps its share, so that is for as many as are likely to work beside it.
  const int count =
      std::min(std::max(pilot.best(), pilot.may_rise(progress.now) ? to_start(card, progress) : 0),
               limit_of(card).most);
  return {pilot.best(), share_for(count), may_use_one_connection_ && pilot.mostly_starting()};
}

const Ints& Steering::step(int card, const search::TaskReadings& readings, const Progress& progress) {
  is_short_of_time_ = is_short_of_time_ || progress.is_short_of_time;
  return pilots_.at(card).step(readings, supply_of(card, progress), progress.now);
}

void Steering::task_started(int task, int card, double now) {
  starts_[task] = {pilots_.at(card).task_started(now), now};
}

void Steering::task_ended(int task, int card, const engine::TaskMeters::Times& times,
                          const Progress& progress) {
  const auto [mark, started] = starts_.extract(task).mapped();
  pilots_.at(card).task_ended(mark, progress.now - started - times.held, times.before_work,
                              supply_of(card, progress), progress.now);
}

/// It only keeps the number from growing: a job's tasks were meant to fit, one to a core.
void Steering::note_host_memory() {
  if (starts_.empty()) return;
  const double left = os::available_memory_mib();
  const double each = std::max(host_mib_at_start_ - left, 1.0) / length(starts_);
  const double more = std::clamp(left / each / 2, 0.0, 1.0 * kMostRanks);
  most_by_host_memory_ = std::max((length(starts_) + static_cast<int>(more)) / pool_.card_count(), first_);
}

std::vector<SharingFound> Steering::findings() const {
  const Plan& plan = pool_.plan();
  std::vector<SharingFound> findings;
  for (const auto& [card, pilot] : pilots_) {
    const auto& finding = pilot.finding();
    if (!finding) continue;
    const CardSetting setting{finding->count, share_for(finding->count),
                              may_use_one_connection_ && pilot.mostly_starting()};
    const std::string label = plan.node.gpu_labels({card});
    if (const auto alike = std::ranges::find(findings, setting, &SharingFound::setting);
        alike != findings.end()) {
      alike->gpus += "," + label;
      continue;
    }
    Strings reasons;
    if (finding->curve.size() > 1) reasons.push_back(curve_text(*finding));
    const Limit limit = limit_of(card);
    if (finding->more_may_pay)
      reasons.emplace_back(finding->count >= limit.most ? limit.reason
                                                        : "More have not been measured, and may do better.");
    // Many small clients get in each other's way, unless each keeps to a part of the card.
    const bool share_may_pay = !seating_.auto_share && !seating_.share && finding->count >= kUsualPerCard &&
                               finding->curve.begin()->second < 0.96 && !setting.one_connection &&
                               !plan.daemons.empty() && pool_.safe_shares().size() > 1;
    findings.push_back({label, plan.node.gpus[card].model, setting, reasons, share_may_pay});
  }
  return findings;
}

}  // namespace gpuseat::batch
