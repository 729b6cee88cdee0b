#include "reserve/tree_watch.h"

#include <unistd.h>

namespace gpuseat::reserve {
namespace {

/// No event tells of an orphan that detaches itself.
constexpr double kOrphanLookSeconds = 1;
constexpr double kShortestWarningSeconds = 1;

}  // namespace

TreeWatch::TreeWatch(const os::ProcessId& program, exec::Tree tree, std::optional<double> limit,
                     int warn_signal, const Environment& env, launch::Say say,
                     std::function<void()> before_signal)
    : tree_(std::move(tree)),
      stop_(tree_, env, warn_signal),
      program_(program),
      say_(std::move(say)),
      before_signal_(std::move(before_signal)),
      warn_signal_(warn_signal),
      limit_(limit.value_or(HUGE_VAL)) {}

const os::ProcessWatch* TreeWatch::advance(const std::function<void()>& on_expiry) {
  if (!watched_ || watched_->ended() || watched_->process() != program_) watch_next();
  const bool runs = watched_ && clock_ && !stop_.has_begun();
  if (runs && seconds_used() >= limit_) {
    on_expiry();
    before_signal_();
    say_("error",
         sformat("the time limit of {} is reached, so the program is stopped; ask for more with --time-limit",
                 duration_text(limit_)));
    stop_.begin(exec::Step::kAsk);
  } else if (runs && seconds_used() >= warning_time() && !std::exchange(warned_, true)) {
    exec::warn(tree_.members(), warn_signal_, before_signal_);
    say_("warning", sformat("the time limit ends in {}", duration_text(exec::warning_seconds(limit_))));
  }
  stop_.advance();
  return watched_ ? &*watched_ : nullptr;
}

os::Deadline TreeWatch::next_step() const {
  if (!watched_) return os::Deadline::after(kOrphanLookSeconds);
  double due = clock_ ? (warned_ ? limit_ : warning_time()) - seconds_used() : HUGE_VAL;
  if (stop_.has_begun()) due = stop_.due().left_ms() / 1e3;
  return os::Deadline::after(watched_->process() == program_ ? due : std::min(due, kOrphanLookSeconds));
}

void TreeWatch::cancel(std::optional<uid_t> administrator) {
  stop("error", sformat("the reservation was cancelled{}, so the program is stopped",
                        administrator ? " by " + os::user_name(*administrator) : ""));
}

void TreeWatch::displace(const std::string& why) {
  stop("note", sformat("the program gives way, and will run again from its beginning, since {}", why));
}

void TreeWatch::stop(std::string_view kind, const std::string& why) {
  if (stop_.has_begun()) return;
  before_signal_();
  say_(kind, why);
  const double seconds = std::max(exec::warning_seconds(seconds_used()), kShortestWarningSeconds);
  // A suspended program could not act on a warning.
  stop_.begin(warned_ || !clock_ ? exec::Step::kAsk : exec::Step::kWarn,
              std::min(seconds, limit_ - seconds_used()));
}

void TreeWatch::set_limit(std::optional<double> seconds) {
  limit_ = seconds.value_or(HUGE_VAL);
  warned_ = warned_ && seconds_used() >= warning_time();
}

void TreeWatch::stop_clock() {
  used_before_ = seconds_used();
  clock_.reset();
}

void TreeWatch::start_clock() {
  if (!clock_) clock_.emplace();
}

void TreeWatch::watch_next() {
  watched_.reset();
  if (os::is_running(program_)) return static_cast<void>(watched_.emplace(program_));
  // Whoever reads the program's errors must not wait for its orphans.
  ::dup2(STDOUT_FILENO, STDERR_FILENO);
  if (const exec::Members left = tree_.members(); !left.empty()) watched_.emplace(left.front().id);
}

}  // namespace gpuseat::reserve
