#include <array>
#include <deque>
#include <set>

#include "cli/messages.h"
#include "cli/queue.h"
#include "cli/submit.h"
#include "config/options.h"
#include "ledger/ledger.h"
#include "os/files.h"
#include "report/job_views.h"

namespace gpuseat::cli {
namespace {

using jobs::JobState;
using jobs::JobStore;
using jobs::SubmittedJob;

constexpr std::array kLogOptions{config::OptionSpec{"follow", "", "go on printing until the job has ended",
                                                    config::OptionSpec::kFlagOnly, 'f'}};
constexpr std::array kHistoryOptions{
    config::OptionSpec{"json", "", "print JSON", config::OptionSpec::kFlagOnly}};
constexpr std::array kRequeueOptions{config::kLedgerOption};
constexpr double kFollowSeconds = 0.1;
constexpr double kWaitLookSeconds = 1;

JobStore revived_store(const Invocation& call) {
  JobStore store = own_store(call.env);
  store.revive();
  return store;
}

std::vector<SubmittedJob> own_jobs(const JobStore& store) {
  return store.all([](const Error& error) { say("warning", error.what()); });
}

/// Those that the call names, or else all of which `usual` is true.
Strings chosen_jobs(const Invocation& call, const JobStore& store,
                    const std::function<bool(const SubmittedJob&)>& usual) {
  Strings ids = named_jobs(store, queue_words(call));
  for (const SubmittedJob& job : ids.empty() ? own_jobs(store) : std::vector<SubmittedJob>()) {
    if (usual(job)) ids.push_back(job.id);
  }
  return ids;
}

int show_log(const Invocation& call) {
  const Strings given = queue_words(call);
  if (given.size() != 1) throw Error("`gpuseat queue log` takes one job's id", "see `gpuseat queue history`");
  const JobStore store = revived_store(call);
  const std::string id = named_jobs(store, given).back();
  off_t shown = 0;
  const auto show_more = [&] {
    for (std::string text; !(text = os::read_from(store.log_path(id), shown)).empty();) print(text);
  };
  if (call.settings.is_on("follow")) store.await_end(id, kFollowSeconds, show_more);
  show_more();
  return 0;
}

int await_jobs(const Invocation& call) {
  const JobStore store = revived_store(call);
  int status = 0;
  for (const std::string& id :
       chosen_jobs(call, store, [](const SubmittedJob& job) { return !job.is_over(); })) {
    const SubmittedJob job = store.await_end(id, kWaitLookSeconds, [] {});
    if (job.state == JobState::kDone) continue;
    say("warning",
        sformat("job {} ended as {}; see `gpuseat queue log {}`", id, job_state_name(job.state), id));
    if (status == 0) status = job.status.value_or(0) == 0 ? 1 : *job.status;
  }
  return status;
}

int show_history(const Invocation& call) {
  const JobStore store = own_store(call.env);
  store.settle();
  const std::vector<SubmittedJob> all = own_jobs(store);
  print(call.settings.is_on("json") ? report::jobs_json(all, store) : report::jobs_text(all));
  return 0;
}

int requeue(const Invocation& call) {
  const JobStore store = own_store(call.env);
  store.settle();
  std::deque<SubmittedJob> left;
  std::set<std::string> ids;
  for (const std::string& id : chosen_jobs(
           call, store, [](const SubmittedJob& job) { return job.state == JobState::kInterrupted; })) {
    if (auto job = store.find(id); job && ids.insert(id).second)
      left.emplace_back(std::move(*job)).variables = Strings();
  }
  std::ranges::sort(left, {}, &SubmittedJob::submitted);
  int status = 0;
  for (std::size_t passed = 0; !left.empty(); left.pop_front()) {
    // One that follows another must find that one queued, even if the clock was set back between them.
    const auto is_left = [&](const std::string& other) { return ids.contains(other); };
    if (std::ranges::any_of(left.front().after, is_left) && ++passed < left.size()) {
      left.push_back(left.front());
      continue;
    }
    passed = 0;
    const std::string id = left.front().id;
    ids.erase(id);
    try {
      store.requeue(id, task_from_arguments);
    } catch (const Error& error) {
      say("error", sformat("job {} is not queued again: {}", id, error.what()));
      status = kStatusFailure;
      continue;
    }
    print(id + "\n");
  }
  return status;
}

constexpr auto kJobCommands = std::to_array<Command>({
    {"queue log", "Print what a submitted job has written", "gpuseat queue log [-f] ID", kLogOptions, true,
     show_log, true, ""},
    {"queue wait",
     "Wait for submitted jobs, or for all of yours",
     "gpuseat queue wait [ID...]",
     {},
     true,
     await_jobs,
     true,
     ""},
    {"queue history", "List the jobs that you have submitted", "gpuseat queue history [--json]",
     kHistoryOptions, false, show_history, false, ""},
    {"queue requeue", "Queue ended jobs again, or all that were interrupted", "gpuseat queue requeue [ID...]",
     kRequeueOptions, true, requeue, true, kSettingsFiles},
});

}  // namespace

std::span<const Command> job_commands() { return kJobCommands; }

JobStore own_store(const Environment& env) {
  auto store = JobStore::usual(env);
  if (!store) throw Error("HOME is not set, so there is no place for jobs", "set it, or XDG_STATE_HOME");
  return std::move(*store);
}

Strings ids_named(const std::string& word, const JobStore* store, const std::function<Strings()>& requests) {
  if (ledger::is_id(word)) return {word};
  if (word.empty()) return {};
  Strings named;
  Strings begun = filtered(requests(), [&](const std::string& id) { return id.starts_with(word); });
  for (const SubmittedJob& job :
       store == nullptr ? std::vector<SubmittedJob>() : store->all([](const Error&) {})) {
    if (lower(job.name) == word) named.push_back(job.id);
    if (job.id.starts_with(word)) intern(begun, job.id);
  }
  if (named.empty() && begun.size() > 1) {
    throw Error(
        sformat("{} begins {} ids, such as {} and {}", quoted(word), begun.size(), begun[0], begun[1]),
        "give more of it");
  }
  return named.empty() ? begun : named;
}

Strings named_jobs(const JobStore& store, const Strings& given) {
  Strings ids;
  for (const std::string& word : given) {
    const Strings some = ids_named(word, &store, [] { return Strings(); });
    if (some.empty() || !store.find(some.front())) throw jobs::no_such_job(word);
    for (const std::string& id : some) intern(ids, id);
  }
  return ids;
}

}  // namespace gpuseat::cli
