#include "tune/tuner.h"

#include "engine/fault_watch.h"
#include "launch/environment.h"
#include "mps/control.h"
#include "os/files.h"
#include "os/memory.h"
#include "placement/seat_environment.h"
#include "placement/shares.h"
#include "scheduler/time_left.h"
#include "tune/long_run.h"
#include "tune/trial.h"

namespace gpuseat::tune {
namespace {

constexpr double kLeastTrialSeconds = 2;
/// Making a CUDA context is much of the time of a run that is shorter than this.
constexpr double kShortRunSeconds = 3;
/// A run that ends sooner is timed whole, with its start.
constexpr double kLongRunSeconds = 6;
constexpr std::size_t kMostFilesSearched = 100;
constexpr int kMostCopies = 32;  // of a long run, which all start at once

Strings words_that_may_name_files(const Tuning& request) {
  Strings found(request.command.begin() + 1, request.command.end());
  append(found, words(request.options.check));
  return found;
}

std::string end_of(const std::string& path) {
  const auto status = os::file_status(path);
  off_t from = std::max<off_t>(0, status ? status->st_size - static_cast<off_t>(os::kLongestReading) : 0);
  return os::read_from(path, from);
}

std::string last_words(const std::string& log) {
  const std::string text(trim(end_of(log)));
  return text.empty() ? "" : sformat(", after {}", quoted(text.substr(text.rfind('\n') + 1)));
}

/// False where its log does not tell.
bool has_had_no_client(const Daemon& daemon) {
  const auto process = mps::daemon_process(daemon.directory);
  const std::string log = process ? end_of(process->env.get(mps::kLogVariable) + "/control.log") : "";
  return !log.empty() && !contains(log, "NEW CLIENT");
}

/// What a trial came to: a score, or why it has none.
struct TrialVerdict {
  double score = 0;
  std::string rejection = {};
  std::string log = {};
  bool dismissed = false;
};

class Tuner {
 public:
  Tuner(const Tuning& request, const Environment& env, const launch::Say& say)
      : request_(request),
        options_(request.options),
        say_(say),
        pool_(request.seating, env, ledger::Kind::kRun, request.command) {
    if (contains(command_.front(), "/")) command_.front() = os::absolute_path(command_.front());
    if (const auto left = scheduler::seconds_left(env)) budget_ = std::min(budget_, *left * 0.95);
    pool_.expect_contexts(needs_.contexts());
    if (!pool_.has_gpus())
      say("warning", "there is no GPU, so only the number of copies on the cores is tuned");
  }

  TuneResult run() {
    Space space = first_space();
    const Candidate alone = Search(space).next([](const Candidate&) { return true; }).value_or(Candidate());
    // Caches of files and of compiled kernels are filled by a run that does not count.
    say_("progress", "warming up with one process");
    const bool is_long = warm_up(alone);
    space.short_tasks = !request_.metric && !options_.mpi && alone_seconds_ < kShortRunSeconds;
    for (const int card : task_mib_ > 0 ? pool_.cards() : Ints())
      space.most_per_gpu =
          std::clamp(pool_.fitting(card, task_mib_ * 11 / 10).value_or(kMostRanks), 1, space.most_per_gpu);
    // A job's memory is meant for a process on each core, so only the way past that is barred.
    const double by_host =
        os::available_memory_mib() / std::max(task_host_mib_ * 1.25, 1.0) / pool_.card_count();
    space.most_per_gpu = static_cast<int>(
        std::min<double>(space.most_per_gpu, std::max<double>(by_host, is_long ? 1 : space.cores_per_gpu)));
    Search search = is_long ? search_by_launches(space, alone) : search_by_runs(space, alone);
    return {
        search,           unit(), lower_is_better(), pool_.has_gpus() ? gpu().model : "", pool_.card_count(),
        clock_.seconds(), signal_};
  }

 private:
  /// True for a run that goes on and on, which has then been stopped.
  bool warm_up(const Candidate& alone) {
    const bool may_count_launches = !request_.metric && !options_.mpi && !options_.whole_runs &&
                                    options_.check.empty() && pool_.has_gpus() &&
                                    !needs_.has(programs::kProfiles);
    SteadyWatch steady(1);
    const Watcher watcher = [&](const search::TaskReadings& readings, double now) {
      const auto rate = steady.see(readings, now);
      solo_rate_ = rate.value_or(solo_rate_);
      return rate && now >= kLongRunSeconds ? std::nullopt : std::optional(Ints());
    };
    const TrialVerdict verdict = try_out(alone, "warm-up", true, may_count_launches ? watcher : Watcher());
    require(verdict);
    return by_launches_ = verdict.dismissed;
  }

  Search search_by_launches(Space space, const Candidate& alone) {
    say_("progress", "the run is a long one, so its kernel launches will judge it");
    if (!options_.most_per_gpu)
      space.most_per_gpu = std::min({space.most_per_gpu, pool_.most_by_cores(request_.seating), kMostCopies});
    Search search(space);
    search.record(alone, solo_rate_);
    int starts = 1;
    const auto run = [&](const Candidate& choice, Sweep& sweep) {
      if (signal_ != 0 || seconds_left() <= 0 || starts == options_.trials) return false;
      const std::string heading = sformat("trial {}, {}", ++starts, describe(choice));
      say_("progress", heading);
      const TrialVerdict verdict =
          try_out(choice, sformat("trial-{}", starts), false,
                  [&](const search::TaskReadings& readings, double now) { return sweep.see(readings, now); });
      const bool is_sound = verdict.rejection.empty() || signal_ != 0 || seconds_left() <= 0;
      if (!is_sound) reject(search, choice, verdict, heading);
      return is_sound;
    };
    search_long_run(space, run, search);
    if (seconds_left() <= 0) say_("warning", "the budget left no time for some trials; raise --budget");
    return search;
  }

  /// After a trial. A daemon sees even a client that is too brief to show in the GPU's memory.
  [[nodiscard]] bool ignores_gpu() const {
    const std::vector<Daemon>& daemons = pool_.plan().daemons;
    return task_mib_ == 0 && !daemons.empty() && std::ranges::all_of(daemons, has_had_no_client);
  }

  Search search_by_runs(const Space& space, const Candidate& alone) {
    Search search(space);
    bool short_of_time = false;
    const auto affordable = [&](const Candidate& choice) {
      const bool fits = search.trials() == 0 || expected_seconds(choice) < seconds_left();
      short_of_time = short_of_time || !fits;
      return fits;
    };
    for (std::optional<Candidate> choice; signal_ == 0 && (choice = search.next(affordable));) {
      const TrialVerdict verdict = try_out(*choice, sformat("trial-{}", search.trials() + 1), false);
      const bool cut_short = !verdict.rejection.empty() && (signal_ != 0 || seconds_left() <= 0);
      if (cut_short && search.trials() > 0) break;
      if (*choice == alone) require(verdict);
      if (choice->mps && verdict.rejection.empty() && !std::exchange(has_asked_mps_, true) && ignores_gpu()) {
        say_("warning",
             "the program did not use the GPU, so only the number of copies on the cores is tuned; check "
             "that it "
             "was built for the GPU and told to use it");
        choice = search.keep_to_cores(choice->per_gpu);
      }
      enter(search, *choice, verdict);
    }
    if (short_of_time || seconds_left() <= 0)
      say_("warning", "the budget left no time for some trials; raise --budget, or shorten the run");
    return search;
  }

  [[nodiscard]] const Gpu& gpu() const {
    return pool_.plan().node.gpus[pool_.plan().seats.front().gpus.front()];
  }
  [[nodiscard]] double seconds_left() const { return budget_ - clock_.seconds(); }
  [[nodiscard]] bool lower_is_better() const {
    return request_.metric ? options_.lower_is_better : options_.mpi;
  }
  [[nodiscard]] std::string unit() const {
    if (by_launches_) return "launches/s";
    return request_.metric ? request_.metric->unit() : options_.mpi ? "seconds" : "tasks/hour";
  }

  [[nodiscard]] Space first_space() const {
    const Options& seating = request_.seating;
    const Plan& plan = pool_.plan();
    const bool nvidia = pool_.has_gpus() && gpu().vendor == Vendor::kNvidia;
    Space space{
        .cores_per_gpu = pool_.seats_by_cores(seating),
        .with_mps = nvidia && seating.mps != MpsMode::kOff && (plan.mps.control_program || plan.mps.foreign),
        .connections = seating.connections,
        .vary_connections = nvidia && !seating.connections,
        .yields = !options_.mpi && pool_.can_pass_cores(seating) && !needs_.has(programs::kContainer),
        .ranks = options_.mpi,
        .trials = options_.trials};
    space.vary_sync = space.yields && seating.sync == SyncMode::kAuto;
    space.without_mps = !space.with_mps || (seating.mps != MpsMode::kOn && !seating.memory_limit_mib &&
                                            gpu().mode != gpu::ComputeMode::kExclusive);
    if (nvidia && !space.with_mps && seating.mps != MpsMode::kOff)
      say_("warning", "nvidia-cuda-mps-control is not on PATH, so only time-slicing is tried");
    const bool core_each = options_.mpi || seating.cores_per_rank;
    space.most_per_gpu =
        std::min(options_.most_per_gpu.value_or(core_each ? space.cores_per_gpu : 64), pool_.client_limit());
    if (space.with_mps) space.shares = seating.share ? Ints{*seating.share} : pool_.safe_shares();
    return space;
  }

  [[nodiscard]] double refill_seconds() const {
    return request_.metric || options_.mpi ? 0 : std::min(kLeastTrialSeconds, budget_ / 2 / options_.trials);
  }

  /// From the nearest trial so far, as if more processes gained nothing; time-slicing can lose half.
  [[nodiscard]] double expected_seconds(const Candidate& choice) const {
    const auto& [count, seconds] = *std::prev(seconds_by_count_.upper_bound(choice.per_gpu));
    return refill_seconds() + seconds * (options_.mpi ? 1.5 : 1.0 * choice.per_gpu / count) *
                                  (choice.mps || choice.per_gpu == 1 ? 1 : 2);
  }

  [[nodiscard]] Strings job_line(const Candidate& choice) const {
    Strings line = launcher_line(options_, choice.per_gpu * pool_.card_count());
    if (contains(line.front(), "/")) line.front() = os::absolute_path(line.front());
    append(line, {os::own_executable(), "run"});
    append(line, request_.seating_flags);
    append(line, {"--reserve", "none"});
    Strings gpus;
    for (const int gpu : pool_.plan().allocation.gpus.positions())
      gpus.push_back(launch::option_word(pool_.plan().node.gpus[gpu]));
    if (pool_.leaves_cards_out()) append(line, {"--gpus", join(gpus, ",")});
    append(line, {"--mps", choice.mps ? "on" : "off"});
    append(line, sharing_flags(choice));
    line.emplace_back("--");
    append(line, command_);
    return line;
  }

  TrialVerdict try_out(const Candidate& choice, const std::string& name, bool warm_up,
                       const Watcher& watcher = {}) {
    try {
      // For an MPI job too, whose ranks then find their daemons running.
      for (const Warning& warning :
           pool_.arrange(choice.per_gpu * pool_.card_count(), with_choice(request_.seating, choice))) {
        if (warm_up) say_("warning", warning.text());
      }
      for (const Warning& warning :
           placement::program_warnings(pool_.plan(), 0, pool_.launch().env, needs_)) {
        if (const int known = length(warned_); intern(warned_, warning.id) == known)
          say_("warning", warning.text());
      }
    } catch (const Error& error) {
      if (warm_up) throw;
      return {0, error.what()};
    }
    for (const Daemon& daemon : pool_.plan().daemons) {
      // It may be a new one since the last trial.
      faults_.forget(daemon.directory);
      faults_.look(daemon);
    }
    const double usual = by_launches_ ? 120 + 10 * alone_seconds_ : 10 + 5 * alone_seconds_ * choice.per_gpu;
    const double patience = std::min(seconds_left(), warm_up ? budget_ : usual);
    const double refill = warm_up ? 0 : by_launches_ ? patience : refill_seconds();
    const Trial trial = options_.mpi ? runner_.run_job(name, job_line(choice), patience)
                                     : runner_.run_copies(name, command_, refill, patience, watcher);
    if (warm_up) {
      alone_seconds_ = trial.seconds;
      task_mib_ = trial.task_mib;
      task_host_mib_ = trial.task_host_mib;
      reference_ = trial.runs.front();
    }
    if (choice.mps || choice.per_gpu == 1)
      seconds_by_count_[choice.per_gpu] = trial.runs.front().ended - trial.runs.front().started;
    TrialVerdict verdict = judge(trial);
    if (verdict.rejection.empty() && !warm_up) workspace_.discard(name);
    for (const Daemon& daemon : verdict.rejection.empty() ? std::vector<Daemon>() : pool_.plan().daemons) {
      if (faults_.look(daemon).state != engine::DaemonHealth::kSound) faults_.renew(daemon);
    }
    return verdict;
  }

  std::optional<TrialVerdict> mishap(const Trial& trial, const std::string& subject) {
    signal_ = std::max(signal_, trial.signal);
    if (trial.signal != 0) return TrialVerdict{0, sformat("signal {} came", trial.signal)};
    if (trial.timed_out)
      return TrialVerdict{0, sformat("{} had not ended after {}", subject, duration_text(trial.seconds)),
                          trial.runs.front().log};
    if (!trial.failed) return std::nullopt;
    return TrialVerdict{
        0,
        sformat("{} failed with status {}{}", subject, trial.failed->status, last_words(trial.failed->log)),
        trial.failed->log};
  }

  [[nodiscard]] std::optional<double> figure_of(const Run& run) const {
    if (!request_.metric) return std::nullopt;
    const std::string log = end_of(run.log);
    if (const auto figure = request_.metric->find(log); figure || request_.metric->ends_badly(log))
      return figure;
    Strings files = workspace_.written(run.directory);
    files.resize(std::min(files.size(), kMostFilesSearched));
    for (const std::string& file : files) {
      const std::string text = end_of(file);
      if (text.find('\0') != std::string::npos) continue;
      if (const auto figure = request_.metric->find(text); figure || request_.metric->ends_badly(text))
        return figure;
    }
    return std::nullopt;
  }

  TrialVerdict judge(const Trial& trial) {
    if (const auto verdict = mishap(trial, "the program")) return *verdict;
    if (trial.dismissed) return {.dismissed = true};
    double score = request_.metric ? 0
                   : options_.mpi  ? 1 / trial.seconds
                                   : 3600 * length(trial.runs) / trial.seconds;
    for (const Run& run : trial.runs) {
      const auto figure = figure_of(run);
      if (request_.metric && !figure) {
        return {0,
                sformat("--metric {} finds no positive number at the end of the program's output or files",
                        quoted(request_.metric->name())),
                run.log};
      }
      if (figure) score += options_.lower_is_better ? 1 / *figure : *figure;
      if (const auto verdict = check(run)) return *verdict;
    }
    if (request_.metric) note_stagger(trial);
    return {score};
  }

  std::optional<TrialVerdict> check(const Run& run) {
    if (options_.check.empty()) return std::nullopt;
    const Trial checked = runner_.run_check(options_.check, run, reference_, seconds_left());
    if (auto verdict = mishap(checked, "--check")) return verdict;
    const std::string said = end_of(checked.runs.front().log);
    if (!reference_says_) reference_says_ = said;
    if (said == reference_says_) return std::nullopt;
    return TrialVerdict{0, "the results differ: --check prints other text than after the warm-up",
                        checked.runs.front().log};
  }

  /// A copy that is timed after others have ended finds the GPU emptier than it will be.
  void note_stagger(const Trial& trial) {
    const auto sooner = [](const Run& one, const Run& other) { return one.ended < other.ended; };
    const double first_end = std::min_element(trial.runs.begin(), trial.runs.end(), sooner)->ended;
    if (first_end > 0.6 * trial.seconds || trial.seconds - first_end < 0.5 ||
        std::exchange(said_stagger_, true))
      return;
    say_("warning",
         "some copies ended long before others, so the sum of their figures may be too high; lengthen the "
         "run, or leave out --metric");
  }

  void require(const TrialVerdict& verdict) {
    if (verdict.rejection.empty()) return;
    if (signal_ != 0)
      throw Error(verdict.rejection + " before one process was measured", "run the same command again",
                  128 + signal_);
    if (seconds_left() <= 0)
      throw Error(sformat("two runs of one process do not fit in the budget of {}", duration_text(budget_)),
                  "shorten the run, or raise --budget");
    workspace_.keep();
    throw Error(
        "with one process alone, " + verdict.rejection,
        sformat("see {}; each copy runs in a new directory, so name the files that it needs with --input{}",
                verdict.log,
                confinement_.is_enforced()
                    ? ". It can write only there and in TMPDIR, so give its output a name "
                      "without a directory, or allow another place with --writable"
                    : ""));
  }

  void enter(Search& search, const Candidate& choice, const TrialVerdict& verdict) {
    const std::string heading = sformat("trial {}, {}", search.trials() + 1, describe(choice));
    if (verdict.rejection.empty()) {
      search.record(choice, verdict.score);
      return say_("progress",
                  sformat("{}: {} {}", heading,
                          figure_text(lower_is_better() ? 1 / verdict.score : verdict.score), unit()));
    }
    reject(search, choice, verdict, heading);
  }

  void reject(Search& search, const Candidate& choice, const TrialVerdict& verdict,
              const std::string& heading) {
    search.reject(choice, verdict.rejection);
    if (!verdict.log.empty()) workspace_.keep();
    say_("warning", sformat("{}, is rejected: {}{}", heading, verdict.rejection,
                            verdict.log.empty() ? "" : "; see " + verdict.log));
  }

  const Tuning& request_;
  const TuneOptions& options_;
  const launch::Say& say_;
  os::Stopwatch clock_;
  double budget_ = options_.budget_seconds;
  Strings command_ = request_.command;
  engine::SeatPool pool_;
  programs::Requirements needs_ = launch::needs_of(pool_.launch(), command_);
  double solo_rate_ = 0;
  bool by_launches_ = false;
  double task_host_mib_ = 0;
  Workspace workspace_{options_, words_that_may_name_files(request_), pool_.launch().env};
  Confinement confinement_{options_, command_, pool_.launch(), workspace_};
  TrialRunner runner_{pool_, workspace_, confinement_};
  engine::FaultWatch faults_{pool_.launch()};
  Run reference_;
  std::optional<std::string> reference_says_;
  double alone_seconds_ = 0;
  Strings warned_;
  std::int64_t task_mib_ = 0;
  std::map<int, double> seconds_by_count_;
  bool has_asked_mps_ = false;
  bool said_stagger_ = false;
  int signal_ = 0;
};

}  // namespace

std::optional<double> TuneResult::uncertainty(const TrialFinding& finding) const {
  const auto noise = search.noise();
  return noise && finding.stands() ? std::optional(*noise / std::sqrt(finding.scores.count())) : std::nullopt;
}

std::string describe(const Candidate& choice) {
  Strings parts{choice.per_gpu == 1 ? "1 process" : sformat("{} processes", choice.per_gpu)};
  if (choice.mps || choice.per_gpu > 1) parts.emplace_back(choice.mps ? "MPS" : "no MPS");
  if (choice.share < 100) parts.push_back(sformat("share {}", choice.share));
  if (choice.connections) parts.push_back(counted(*choice.connections, "connection"));
  if (choice.sync) parts.push_back("sync " + sync_name(*choice.sync));
  return join(parts, ", ");
}

Strings sharing_flags(const Candidate& choice) {
  Strings flags;
  if (!choice.mps && choice.per_gpu > 1) append(flags, {"--mps", "off"});
  if (choice.share < 100) append(flags, {"--share", std::to_string(choice.share)});
  if (choice.connections) append(flags, {"--connections", std::to_string(*choice.connections)});
  if (choice.sync) append(flags, {"--sync", sync_name(*choice.sync)});
  return flags;
}

Options with_choice(Options options, const Candidate& choice) {
  options.mps = choice.mps ? MpsMode::kOn : MpsMode::kOff;
  options.auto_share = false;
  options.share = choice.share < 100 ? std::optional(choice.share) : std::nullopt;
  options.connections = choice.connections;
  options.sync = choice.sync.value_or(options.sync);
  return options;
}

TuneResult tune(const Tuning& request, const Environment& env, const launch::Say& say) {
  return Tuner(request, env, say).run();
}

}  // namespace gpuseat::tune
