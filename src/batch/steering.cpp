#include "batch/steering.h"

#include "os/memory.h"
#include "placement/shares.h"
#include "placement/sharing.h"

namespace gpuseat::batch {
namespace {

bool leaves_connections_open(const Options& seating, const Environment& env) {
  const std::string name = placement::kConnectionsVariable;
  return !seating.connections && !env.has(name) && !holds(seating.kept_variables, name) &&
         std::ranges::count(seating.added_variables, name, &AddedVariable::name) == 0;
}

}  // namespace

std::string sharing_text(const std::vector<Sharing>& choices) {
  Strings sentences;
  for (const auto& [gpus, model, setting, reason, share_may_pay] : choices) {
    sentences.push_back(
        sformat("GPU {} does best with {} at once{}. {}", gpus, counted(setting.count, "task"),
                setting.share < 100 ? sformat(", each with a share of {}", setting.share) : "", reason));
  }
  if (std::ranges::any_of(choices, &Sharing::share_may_pay))
    sentences.emplace_back("With so many at once, --share auto would probably get more done.");
  return join(sentences, " ");
}

Steering::Steering(const engine::SeatPool& pool, const Options& seating, int tasks, const Ints& shares,
                   std::function<int(int card)> most_on)
    : pool_(pool),
      seating_(seating),
      passes_cores_(pool.can_pass_cores(seating) && tasks > pool.cores()),
      most_on_(std::move(most_on)),
      host_mib_at_start_(os::available_memory_mib()) {
  const int each = std::clamp(divide_up(tasks, pool.card_count()), 1, kUsualPerCard);
  first_ = std::min(each, pool.seats_by_cores(seating));
  const bool is_nvidia = pool.plan().node.gpus[pool.cards().front()].vendor == Vendor::kNvidia;
  for (const auto& [card, names] : pool.cards_not_dropped()) {
    const int most = std::min(each, limit_of(card).most);
    pilots_.emplace(card,
                    autopilot::Freedom{
                        {std::min(first_, most), shares.empty() ? 100 : placement::usual_share(shares, most)},
                        pool.seats_by_cores(seating),
                        shares,
                        is_nvidia && leaves_connections_open(seating, pool.launch().env)});
  }
}

bool Steering::is_reading_counters() const {
  return std::ranges::any_of(pool_.cards(), [&](int card) { return of(card).is_reading_counters(); });
}

int Steering::most_started() const {
  int most = 1;
  for (const int card : pool_.cards()) most = std::max(most, of(card).setting().count);
  return most;
}

Steering::Limit Steering::limit_of(int card, int started) const {
  const int by_cores = passes_cores_ ? pool_.most_by_cores(seating_) : pool_.seats_by_cores(seating_);
  return std::min({Limit{by_cores, "There are too few cores for more."},
                   Limit{pool_.client_limit(), "MPS takes no more."},
                   Limit{std::max(most_on_(card), started), "No more fit in the GPU's memory."},
                   Limit{most_by_host_memory_, "No more fit in the node's memory."},
                   Limit{is_short_of_time_ ? first_ : kMostRanks,
                         "More would make each task too slow for the time limit."}},
                  [](const Limit& one, const Limit& other) { return one.most < other.most; });
}

autopilot::Outlook Steering::outlook_of(const Progress& progress, int card) {
  is_short_of_time_ = is_short_of_time_ || progress.is_short_of_time;
  const autopilot::Census census = progress.tasks.census(card, progress.now, of(card).warm_up());
  return {progress.now, census, limit_of(card, census.started).most,
          holds(pool_.cards(), card) ? divide_up(progress.waiting, pool_.card_count()) : 0};
}

/// It only keeps the number from growing: a job's tasks were meant to fit, one to a core.
void Steering::note_host_memory(const Progress& progress) {
  int started = 0;
  for (const auto& [card, pilot] : pilots_) started += progress.tasks.census(card, progress.now).started;
  if (started == 0) return;
  const double left = os::available_memory_mib();
  const double each = std::max(host_mib_at_start_ - left, 1.0) / started;
  const double more = std::clamp(left / each / 2, 0.0, 1.0 * kMostRanks);
  most_by_host_memory_ = std::max((started + static_cast<int>(more)) / pool_.card_count(), first_);
}

void Steering::see(const Progress& progress, const engine::CardWatch& watch) {
  note_host_memory(progress);
  for (auto& [card, pilot] : pilots_) {
    const gpu::Reading* reading = watch.own_reading(card);
    pilot.see(outlook_of(progress, card),
              reading == nullptr ? std::nullopt : autopilot::activity_of(*reading));
  }
}

void Steering::task_ended(const Progress& progress, int card, long mark, autopilot::Pauser::Times times) {
  pilots_.at(card).task_ended(outlook_of(progress, card), mark, times);
}

std::vector<Sharing> Steering::choices() const {
  const Plan& plan = pool_.plan();
  std::vector<Sharing> choices;
  for (const auto& [card, pilot] : pilots_) {
    const auto& choice = pilot.choice();
    if (!choice) continue;
    const std::string label = plan.node.gpu_labels({card});
    if (const auto alike = std::ranges::find(choices, choice->setting, &Sharing::setting);
        alike != choices.end()) {
      alike->gpus += "," + label;
      continue;
    }
    // Many small clients get in each other's way, unless each keeps to a part of the card.
    choices.push_back(
        {label, plan.node.gpus[card].model, choice->setting,
         choice->is_at_limit ? sformat("{} {}", choice->reason, limit_of(card).reason) : choice->reason,
         !seating_.auto_share && !seating_.share && choice->setting.count >= kUsualPerCard &&
             choice->fewer_did_less && !choice->setting.one_connection && !plan.daemons.empty() &&
             pool_.safe_shares().size() > 1});
  }
  return choices;
}

}  // namespace gpuseat::batch
