#include "reserve/bookkeeper.h"

#include <sys/prctl.h>

#include "ledger/tally.h"
#include "os/process_list.h"
#include "os/spawn.h"

namespace gpuseat::reserve {
namespace {

constexpr double kLongestBetweenEntries = 30;
/// Of the time so far: the most that a crash loses.
constexpr double kPartBetweenEntries = 0.005;
/// A launch tells nobody when its cards change.
constexpr double kFirstLaunchLookSeconds = 0.05;
constexpr double kLastLaunchLookSeconds = 2;

}  // namespace

Bookkeeper::~Bookkeeper() {
  for (auto& [name, card] : cards_) close(card);
}

void Bookkeeper::close(Card& card) {
  const ledger::Tenure& tenure = up_to_now(card, std::nullopt);
  history_.add_ended(tenure);
  if (!ledger_directory_.empty() && !tenure.background)
    ledger::add_to_tally(
        ledger_directory_,
        ledger::RecentUse::of(tenure.fraction, std::max(tenure.end - tenure.start - tenure.lent_seconds, 0.0),
                              tenure.end));
}

const ledger::Tenure& Bookkeeper::up_to_now(Card& card, std::optional<double> busy) {
  ledger::Tenure& tenure = card.tenure;
  // The wall clock may have been set meanwhile, so it only says when the time ended.
  const double held = card.held.seconds();
  const double seconds = std::max(held - (tenure.end - tenure.start), 1e-6);
  tenure.end = os::wall_time();
  tenure.start = tenure.end - held;
  if (busy) {
    card.measured_seconds += seconds;
    tenure.busy = std::lerp(tenure.busy.value_or(0), *busy, seconds / card.measured_seconds);
  }
  return tenure;
}

void Bookkeeper::follow(const ledger::Entry& request) {
  // Inside another reservation, the hours are that one's.
  const Strings held = request.within.empty() ? request.taken : Strings();
  const bool is_due = due_.passed();
  const double lent = request.seconds_lent(os::wall_time());
  for (auto card = cards_.begin(); card != cards_.end();) {
    const bool stays = holds(held, card->first);
    if (stays) card->second.tenure.lent_seconds = lent - card->second.lent_earlier;
    if (!stays) close(card->second);
    if (stays && is_due)
      history_.add_running(up_to_now(
          card->second,
          request.loan == ledger::Loan::kLent ? 0 : meters_.read(card->first).values[gpu::kUtilisation]));
    card = stays ? std::next(card) : cards_.erase(card);
  }
  for (const std::string& name : held) {
    if (cards_.contains(name)) continue;
    cards_[name].tenure = {.fraction = request.demand_on(name).fraction,
                           .gpu = request.labels_of({name}),
                           .job = job_,
                           .id = ledger::random_id(),
                           .background = request.background};
    cards_[name].lent_earlier = lent;
  }
  if (is_due)
    due_ = os::Deadline::after(
        std::clamp(clock_.seconds() * kPartBetweenEntries, kShortestSeconds, kLongestBetweenEntries));
}

void keep_books_of_launch(const launch::Launch& launch, const std::string& history_directory) {
  const Node& node = launch.plan.node;
  const Strings within = split(launch.env.get(os::kWithinVariable), ',');
  // Inside another launch or a reservation, the hours are that one's.
  if (node.gpus.empty() || within.size() != 1) return;
  const std::string& id = within.front();
  const os::ProcessId launcher = os::own_process();
  os::fork_detached([&] {
    os::keep_only_descriptors({-1, -1, -1});
    os::reset_signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2});
    ::prctl(PR_SET_NAME, "gpuseat-books");
    const ledger::Ledger ledger(launch.plan.options.ledger_directory);
    const ledger::Offer offer{node, first_numbers(length(node.gpus))};
    CardMeters meters(offer);
    const std::string job = launch.job.name();
    Bookkeeper books(history_directory, job.empty() ? id : job, meters);
    const os::ProcessWatch process(launcher);
    for (double pause = kFirstLaunchLookSeconds; !process.wait(os::Deadline::after(pause));
         pause = std::min(2 * pause, kLastLaunchLookSeconds)) {
      if (const auto entry = ledger.own_launch(id)) books.follow(*entry);
    }
    return 0;
  });
}

}  // namespace gpuseat::reserve
