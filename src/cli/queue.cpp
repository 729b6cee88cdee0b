#include "cli/queue.h"

#include <unistd.h>

#include <array>
#include <list>
#include <set>

#include "cli/messages.h"
#include "config/options.h"
#include "jobs/store.h"
#include "launch/situation.h"
#include "ledger/cancellation.h"
#include "ledger/turns.h"
#include "ledger/watch.h"
#include "report/queue_views.h"
#include "reserve/terms.h"

namespace gpuseat::cli {
namespace {

constexpr std::array kListOptions{config::OptionSpec{"json", "", "print JSON", config::OptionSpec::kFlagOnly},
                                  config::kLedgerOption};
constexpr std::array kRequestOptions{config::kLedgerOption};
constexpr std::array kCancelOptions{
    config::OptionSpec{"all", "", "all of your requests and jobs", config::OptionSpec::kFlagOnly},
    config::kLedgerOption};
/// A program that outlasts its warning and SIGTERM takes this long to stop.
constexpr os::Milliseconds kLongestStop{90000};

/// A user's requests: those in the ledger, and the jobs that wait without a process.
class OwnRequests {
 public:
  explicit OwnRequests(const Invocation& call)
      : ledger_(call.settings.text("reserve-dir")), store_(jobs::JobStore::usual(call.env)) {
    if (store_) store_->revive();
  }

  [[nodiscard]] const ledger::Ledger& ledger() const { return ledger_; }
  [[nodiscard]] std::vector<jobs::SubmittedJob> jobs() const {
    return store_ ? store_->unfinished() : std::vector<jobs::SubmittedJob>();
  }
  [[nodiscard]] std::optional<jobs::SubmittedJob> job(const std::string& id) const {
    return store_ ? store_->find(id) : std::nullopt;
  }
  [[nodiscard]] ledger::Ledger ledger_of(const std::string& id) const {
    const auto found = job(id);
    return ledger::Ledger(found && found->task ? found->task->ledger_directory : ledger_.path());
  }

  /// Those with a file in the ledger, in the order of service.
  [[nodiscard]] Strings ids() const {
    Strings found;
    for (const ledger::Entry& request : ledger_.requests_with_files()) {
      if (request.user == ::geteuid()) found.push_back(request.id);
    }
    return found;
  }

  [[nodiscard]] bool has_any_named(const std::string& word) const {
    const Strings found = ids_named(word, store_ ? &*store_ : nullptr, [&] { return ids(); });
    const auto request = found.empty() ? std::nullopt : ledger_.find(found.front());
    return request ? request->user == ::geteuid() : !found.empty() && job(found.front());
  }

  /// Throws if it stands for nothing.
  [[nodiscard]] Strings named(const std::string& word) const {
    Strings found = ids_named(word, store_ ? &*store_ : nullptr, [&] { return ids(); });
    if (found.empty() || (!job(found.front()) && !ledger_.find(found.front())))
      throw Error(sformat("there is no request {}", quoted(word)), "see `gpuseat queue`");
    return found;
  }

  /// False unless it is a job that waits without a process.
  bool cancel_waiting(const std::string& id) const {  // NOLINT(*-nodiscard)
    return store_ && store_->end_waiting(id, jobs::JobState::kCancelled);
  }

  /// Gives `change` the request as it is, and has its priority and time limit become what that leaves.
  void change(const std::string& id, const std::function<void(ledger::Entry&)>& change) const {
    const auto change_job = [&](const jobs::SubmittedJob& job, jobs::JobFile& file) {
      ledger::Entry request = job.request();
      change(request);
      file.note_changed(request.priority, request.time_limit);
    };
    if (store_ && store_->change_waiting(id, change_job)) return await_dispatchers();
    const ledger::Ledger ledger = ledger_of(id);
    const ledger::Entry before = ledger.own_request(id);
    ledger::Entry request = before;
    change(request);
    ledger.tell_guard(before, ledger::change_lines(request.priority, request.time_limit));
  }

  void await_dispatchers() const {
    if (store_) store_->await_dispatchers();
  }

 private:
  ledger::Ledger ledger_;
  std::optional<jobs::JobStore> store_;
};

int list(const Invocation& call) {
  const OwnRequests own(call);
  const ledger::Ledger& ledger = own.ledger();
  ledger.sweep(true);
  const std::vector<jobs::SubmittedJob> jobs = own.jobs();
  ledger::Entries entries = ledger.requests();
  std::set<std::string> listed;
  for (const ledger::Entry& entry : entries) listed.insert(entry.id);
  report::JobLabels labels;
  for (const jobs::SubmittedJob& job : jobs) {
    labels[job.id] = {job.name, job.command};
    // Its backlog may lie on a full disk, or outside this container.
    if (!listed.contains(job.id) && job.task && job.task->ledger_directory == ledger.path() &&
        own.job(job.id).value_or(job).state == jobs::JobState::kWaiting)
      entries.push_back(job.request());
  }
  ledger.sort(entries);
  reserve::Outsiders outsiders;
  try {
    outsiders = outsiders_here(call, entries);
  } catch (const Error& error) {
    say("warning", sformat("programs without a reservation are not shown: {}", error.what()));
  }
  append(entries, filtered(ledger.users(), [](const ledger::Entry& entry) {
           return entry.kind != ledger::Kind::kReservation && !entry.taken.empty();
         }));
  print(call.settings.is_on("json") ? report::queue_json(entries, labels, outsiders)
                                    : report::queue_text(entries, labels, outsiders));
  return 0;
}

/// Does what is left to do, and returns whether it has gone.
bool cancel_one(const OwnRequests& own, const std::string& id) {
  if (own.cancel_waiting(id)) return true;
  const ledger::Ledger ledger = own.ledger_of(id);
  const auto request = ledger.find(id);
  try {
    if (request && !request->cancelled)
      ledger.tell_guard(ledger.own_request(id), ledger::entry_line("cancel"));
  } catch (const Error&) {
    if (ledger.find(id)) throw;
  }
  const auto job = own.job(id);
  return !request && (!job || (job->is_over() && !job->has_process));
}

/// The request of another user that a word stands for, unless it stands for one of this user's.
std::optional<ledger::Entry> others_request(const OwnRequests& own, const std::string& word) {
  if (own.has_any_named(word)) return std::nullopt;
  const ledger::Entries found = filtered(own.ledger().requests(), [&](const ledger::Entry& request) {
    return request.user != ::geteuid() && !word.empty() && request.id.starts_with(word);
  });
  if (found.size() > 1)
    throw Error(sformat("{} requests begin with {}", found.size(), quoted(word)), "give more of the id");
  return found.empty() ? std::nullopt : std::optional(found.front());
}

void cancel_as_administrator(const ledger::Ledger& ledger, const ledger::Entries& requests) {
  const os::Deadline deadline(kLongestStop);
  for (os::Backoff backoff;; backoff.wait(deadline)) {
    const ledger::Entries left = filtered(ledger.requests(), [&](const ledger::Entry& request) {
      return std::ranges::count(requests, request.id, &ledger::Entry::id) > 0;
    });
    if (left.empty()) return;
    if (deadline.passed())
      throw Error(sformat("request {} is cancelled but has not ended", left.front().id),
                  "see `gpuseat queue`");
    // Without an admin group no guard looks for a notice by itself.
    for (const ledger::Entry& request : ::geteuid() == 0 ? left : ledger::Entries()) {
      try {
        if (!request.cancelled && !request.is_queued_job)
          ledger.tell_guard(request, ledger::entry_line("cancel"));
      } catch (const Error&) {
        if (ledger.find(request.id)) throw;
      }
    }
  }
}

int cancel(const Invocation& call) {
  const Strings given = queue_words(call);
  if (given.empty() != call.settings.is_on("all")) {
    throw given.empty() ? Error("no request is named", "give its id from `gpuseat queue`, or --all")
                        : Error("--all is given beside an id", "leave one of them out");
  }
  const OwnRequests own(call);
  int status = 0;
  // One that cannot be cancelled spares none of the others.
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      say("error", error.what());
      status = error.status();
    }
  };
  Strings ids;
  ledger::Entries others;
  std::list<ledger::Cancellation> notices;
  for (const std::string& word : given) {
    attempt([&] {
      const auto request = others_request(own, word);
      if (!request) return append(ids, own.named(word));
      notices.emplace_back(own.ledger(), *request);
      others.push_back(*request);
    });
  }
  if (!others.empty()) attempt([&] { cancel_as_administrator(own.ledger(), others); });
  if (given.empty()) {
    ids = own.ids();
    for (const jobs::SubmittedJob& job : own.jobs()) ids.push_back(job.id);
  }
  ids = ledger::order_of_cancelling(std::move(ids), own.ledger().requests_with_files());
  std::erase_if(ids, [&](const std::string& id) {
    bool is_done = true;
    attempt([&] { is_done = own.cancel_waiting(id); });
    return is_done;
  });
  own.await_dispatchers();
  const os::Deadline deadline(kLongestStop);
  for (os::Backoff backoff; !ids.empty();) {
    if (!backoff.wait(deadline))
      throw Error(sformat("request {} is cancelled but has not ended", ids.front()), "see `gpuseat queue`");
    std::erase_if(ids, [&](const std::string& id) {
      bool is_done = true;
      attempt([&] { is_done = cancel_one(own, id); });
      return is_done;
    });
  }
  return status;
}

/// A request that a command names, and the word after its id.
struct Addressed {
  OwnRequests own;
  std::string id;
  config::Setting value;

  /// Throws unless it has a guard or is a waiting job.
  [[nodiscard]] ledger::Entry request() const {
    const auto job = own.job(id);
    return job && job->state == jobs::JobState::kWaiting && !job->has_process
               ? job->request()
               : own.ledger_of(id).own_request(id);
  }
};

/// `value` is what the command's usage calls the word after the id, or empty if it takes none.
Addressed address(const Invocation& call, std::string_view verb, const std::string& value = "") {
  const Strings given = queue_words(call);
  if (given.size() != (value.empty() ? 1 : 2)) {
    throw Error(
        sformat("`gpuseat queue {}` takes one request's id{}", verb, value.empty() ? "" : " and " + value),
        "see `gpuseat queue` for the ids");
  }
  OwnRequests own(call);
  const Strings named = own.named(given.front());
  const Strings open = filtered(named, [&](const std::string& id) {
    const auto job = own.job(id);
    return !job || !job->is_over();
  });
  if (open.size() > 1)
    throw Error(sformat("{} jobs are named {}", open.size(), quoted(given.front())), "give the id of one");
  return {std::move(own), (open.empty() ? named : open).back(), {{given.back()}, value}};
}

int set_priority(const Invocation& call) {
  const Addressed addressed = address(call, "priority", "the priority");
  const int priority = reserve::permitted_priority(addressed.value, call.tables);
  addressed.own.change(addressed.id, [&](ledger::Entry& request) { request.priority = priority; });
  return 0;
}

int extend(const Invocation& call) {
  const Addressed addressed = address(call, "extend", "the time");
  double limit = 0;
  addressed.own.change(addressed.id, [&](ledger::Entry& request) {
    if (!request.time_limit)
      throw Error(sformat("request {} has no time limit", request.id), "it needs no more time");
    if (request.expired)
      throw Error(sformat("the time limit of request {} has been reached", request.id), "queue it again");
    request.time_limit = limit = reserve::extended_limit(*request.time_limit, addressed.value, call.tables);
  });
  print(sformat("The time limit of {} is now {}.\n", addressed.id, duration_text(limit)));
  return 0;
}

/// Returns once the guard has carried it out, which it does even if this process is ended.
int give_order(const ledger::Ledger& ledger, const ledger::Entry& request, std::string_view verb) {
  if (!request.order.empty() && !request.answer.starts_with(words(request.order).back()))
    throw Error(sformat("request {} is still about to {}", request.id, words(request.order).front()),
                "see `gpuseat queue`");
  const std::string order = ledger::random_id();
  ledger.tell_guard(request, ledger::entry_line("order", sformat("{} {}", verb, order)));
  ledger::Watch watch(ledger);
  for (;;) {
    const ledger::Entry now = ledger.own_request(request.id);
    if (now.answer == order) return 0;
    if (now.answer.starts_with(order)) throw Error::relayed(now.answer.substr(order.size() + 1));
    watch.wait({{&now}}, os::Deadline::never());
  }
}

int suspend(const Invocation& call) {
  const Addressed addressed = address(call, "suspend");
  const ledger::Entry request = addressed.request();
  if (request.stage != ledger::Stage::kHolding && !request.suspended)
    throw Error(sformat("request {} is waiting, not running", request.id),
                "lower its priority, or cancel it");
  return give_order(addressed.own.ledger_of(request.id), request, "suspend");
}

int resume(const Invocation& call) {
  const Addressed addressed = address(call, "resume");
  const ledger::Entry request = addressed.request();
  if (!request.suspended)
    throw Error(sformat("request {} is not suspended", request.id), "see `gpuseat queue`");
  return give_order(addressed.own.ledger_of(request.id), request, "resume");
}

// The longer names first, since the first that matches is run.
constexpr auto kQueueCommands = std::to_array<Command>({
    {"queue cancel", "Withdraw a request, and stop its program if that runs",
     "gpuseat queue cancel ID...|--all", kCancelOptions, true, cancel, true, kSettingsFiles},
    {"queue priority", "Move a waiting request of yours forward or back", "gpuseat queue priority ID N",
     kRequestOptions, true, set_priority, true, kSettingsFiles},
    {"queue extend", "Add to the time limit of a request of yours", "gpuseat queue extend ID TIME",
     kRequestOptions, true, extend, true, kSettingsFiles},
    {"queue suspend", "Move a running job's GPU state to host memory, and free its GPU",
     "gpuseat queue suspend ID", kRequestOptions, true, suspend, true, kSettingsFiles},
    {"queue resume", "Wait for a suspended job's GPU, and let the job go on", "gpuseat queue resume ID",
     kRequestOptions, true, resume, true, kSettingsFiles},
    {"queue", "Show who holds and who waits for GPUs, and why", "gpuseat queue [--json]", kListOptions, false,
     list, false, kSettingsFiles},
});

}  // namespace

reserve::Outsiders outsiders_here(const Invocation& call, const ledger::Entries& requests) {
  const launch::Situation here = launch::look_at_node(config::read_options(call.settings), call.env);
  return reserve::find_outsiders(here.node, launch::gpus_to_watch(here).first, requests,
                                 reserve::ignored_programs(call.tables));
}

std::span<const Command> queue_commands() { return kQueueCommands; }

}  // namespace gpuseat::cli
