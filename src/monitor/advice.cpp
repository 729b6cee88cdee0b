#include "monitor/advice.h"

#include "monitor/rerun.h"
#include "placement/shares.h"

namespace gpuseat::monitor {
namespace {

using Tracks = std::vector<const Track*>;

constexpr double kShortestSeconds = 1;
constexpr double kFullSmPercent = 75;
constexpr double kFullBandwidthPercent = 70;
constexpr double kSlicedPart = 0.3;
constexpr double kIdlePart = 0.1;
constexpr double kLeastIdleSeconds = 2;
constexpr double kImbalancePoints = 30;
constexpr double kFullMemoryPart = 0.9;
constexpr std::size_t kMostNamed = 4;

Strings count_flags() { return {"--slots", "--per-gpu", "-n", "--profile"}; }

class Adviser {
 public:
  explicit Adviser(const Summary& summary) : summary_(summary), working_(summary.working()) {}

  std::vector<Advice> advise() {
    if (summary_.tracks.empty()) return {};
    if (summary_.seconds < kShortestSeconds)
      return {{"too-short", "The run is too short to judge", "It took less than a second.", ""}};
    find_unused();
    if (!find_time_slicing()) judge_load();
    find_rivals();
    find_escapes();
    find_idle_ends();
    find_imbalance();
    find_far_seats();
    find_throttling();
    find_full_memory();
    return advice_;
  }

 private:
  [[nodiscard]] Tracks where(const std::function<bool(const Track&)>& chosen) const {
    Tracks tracks;
    for (const Track& track : summary_.tracks) {
      if (chosen(track)) tracks.push_back(&track);
    }
    return tracks;
  }

  [[nodiscard]] std::string name(const Track& track) const { return track.name(summary_.nodes.size() > 1); }

  [[nodiscard]] std::string names(const Tracks& tracks) const {
    Strings some;
    for (std::size_t i = 0; i < std::min(tracks.size(), kMostNamed); ++i) some.push_back(name(*tracks[i]));
    return join(some, ", ") +
           (tracks.size() > kMostNamed ? sformat(" and {} more", tracks.size() - kMostNamed) : "");
  }

  [[nodiscard]] bool is_batch() const { return summary_.heading.kind == "batch"; }

  /// The verified share that is nearest to a half; 100 if there is none.
  [[nodiscard]] static int half_share(const Gpu& gpu) {
    return gpu.verified_shares ? placement::automatic_share(gpu, 4) : 50;
  }

  /// A batch finds its own number of tasks if it is left to, and then only a share can add to that.
  [[nodiscard]] std::string tune_command() const {
    if (!is_batch()) return tune_line(summary_.heading);
    if (may_have_flag(summary_.heading, count_flags()))
      return rerun_line(summary_, {"--per-gpu auto"}, count_flags());
    const bool is_open = !may_have_flag(summary_.heading, {"--share"}) && working_[gpu::kClients] > 1 &&
                         half_share(summary_.tracks.front().gpu) < 100;
    return is_open ? rerun_line(summary_, {"--share auto"}) : "";
  }

  [[nodiscard]] std::string one_on_each_command() const {
    if (is_batch()) return rerun_line(summary_, {"--per-gpu auto"}, count_flags());
    const NodeSummary& node = summary_.nodes.front();
    Strings added{"--gpus-per-rank 1"};
    if (const int ranks = std::max(length(node.seats), length(node.tracks));
        summary_.heading.kind == "run" && ranks > 1)
      added.insert(added.begin(), sformat("-n {}", ranks));
    return rerun_line(summary_, added, {"--map-gpu"});
  }

  void find_unused() {
    const Tracks unused = where([](const Track& track) { return !track.first_work && track.whole.load(); });
    if (unused.empty()) return;
    const bool held = std::any_of(unused.begin(), unused.end(),
                                  [](const Track* track) { return track->most_processes > 0; });
    advice_.push_back(
        {"unused-gpu", sformat("{} {} never used", names(unused), unused.size() == 1 ? "was" : "were"),
         sformat("No work was seen in {}, {}. Ask for fewer GPUs, or give each a process of its own.",
                 duration_text(summary_.seconds),
                 held ? "though a process had memory there" : "and no process"),
         one_on_each_command()});
  }

  bool find_time_slicing() {
    const Tracks sliced = where([](const Track& track) {
      return track.first_work && track.sliced_seconds >= kSlicedPart * (track.last_work - *track.first_work);
    });
    if (sliced.empty()) return false;
    int most = 0;
    for (const Track* track : sliced) most = std::max(most, track->most_turn_takers);
    advice_.push_back({"use-mps", "Processes take turns on a GPU: use MPS",
                       sformat("Up to {} processes were on {}, and only one ran at any moment. NVIDIA's "
                               "Multi-Process Service (MPS) lets them run side by side.",
                               most, names(sliced)),
                       rerun_line(summary_, {"--mps on"})});
    return true;
  }

  void judge_load() {
    const auto sm = working_[gpu::kSm];
    const auto utilisation = working_[gpu::kUtilisation];
    if (!sm) {
      if (!utilisation) return;
      const bool gaps = *utilisation < kFullSmPercent;
      advice_.push_back(
          {gaps ? "share" : "load-unknown",
           gaps ? sformat("The GPU worked only {:.0f}% of the time: try sharing it", *utilisation)
                : "Whether the GPU is full cannot be told",
           sformat("Utilisation was {:.0f}%. That figure counts the smallest piece of work as a full GPU, "
                   "and this GPU has no finer one.",
                   *utilisation),
           tune_command()});
      return;
    }
    Strings figures;
    for (const gpu::Quantity metric : {gpu::kSm, gpu::kOccupancy, gpu::kBandwidth, gpu::kUtilisation}) {
      if (const auto mean = working_[metric])
        figures.push_back(sformat("{} {:.0f}%", gpu::kMetrics.at(metric).title, *mean));
    }
    const std::string evidence = sformat("From the first work to the last: {}.", join(figures, ", "));
    if (*sm >= kFullSmPercent || working_[gpu::kBandwidth] >= kFullBandwidthPercent) {
      // An SM counts as busy with a single warp, so under MPS a share can still pack more in.
      const bool shared = working_[gpu::kClients] > 1;
      advice_.push_back(
          {"full",
           shared ? "The GPU is full already: only another number of processes, or --share, may still gain"
                  : "The GPU is full: do not expect much from sharing",
           evidence, shared ? tune_command() : ""});
    } else {
      advice_.push_back(
          {"share",
           sformat("The GPU's processors (SMs) were {:.0f}% busy: try sharing the GPU among more processes",
                   *sm),
           evidence, tune_command()});
    }
  }

  void find_rivals() {
    const Tracks shared = where([](const Track& track) { return !track.rivals.empty(); });
    if (shared.empty()) return;
    const int share = half_share(shared.front()->gpu);
    advice_.push_back(
        {"unlike-programs", "Unlike programs share MPS: give each a share",
         sformat("{} ran on {} at the same time. A program that hands the GPU long pieces of work can leave "
                 "little for one with short pieces. --share limits each to a part of the GPU.",
                 join(shared.front()->rivals, " and "), name(*shared.front())),
         share < 100 ? rerun_line(summary_, {sformat("--share {}", share)}) : "gpuseat bench shares"});
  }

  void find_escapes() {
    Strings programs;
    for (const Track& track : summary_.tracks) {
      for (const std::string& program : track.escapes) intern(programs, program);
    }
    if (programs.empty()) return;
    advice_.push_back(
        {"left-seat", sformat("{} pinned itself outside its seat", join(programs, ", ")),
         "Its threads ran on cores that were not its own, where other processes may have run too. Turn "
         "the program's own pinning off: for GROMACS, leave out -pin on.",
         ""});
  }

  void find_idle_ends() {
    const auto judge = [&](const char* end, std::optional<double> idle, const char* remedy) {
      if (!idle || *idle < std::max(kLeastIdleSeconds, kIdlePart * summary_.seconds)) return;
      advice_.push_back(
          {sformat("idle-{}", end), sformat("The GPUs were idle for {} at the {}", duration_text(*idle), end),
           sformat("That is {:.0f}% of the run. {}", 100 * *idle / summary_.seconds, remedy), ""});
    };
    judge("start", summary_.idle_at_start(), "Prepare the input in a job without GPUs, or make runs longer.");
    judge("end", summary_.idle_at_end(), "Leave the work on the output to a job without GPUs.");
  }

  void find_imbalance() {
    const Tracks used = where([](const Track& track) { return track.first_work.has_value(); });
    if (used.empty()) return;
    const auto load = [](const Track* track) { return track->whole.load().value_or(0); };
    const auto [least, most] =
        std::minmax_element(used.begin(), used.end(),
                            [&](const Track* one, const Track* other) { return load(one) < load(other); });
    if (load(*most) - load(*least) < kImbalancePoints) return;
    advice_.push_back(
        {"imbalance", "The GPUs are unevenly loaded",
         sformat(
             "{} was {:.0f}% busy and {} {:.0f}%. {}", name(**most), load(*most), name(**least), load(*least),
             is_batch() ? "Put the longest tasks first." : "Give each GPU as many ranks, and as much work."),
         ""});
  }

  void find_far_seats() {
    int far = 0;
    std::string example;
    for (const NodeSummary& node : summary_.nodes) {
      for (const auto& [rank, seat] : node.seats) {
        if (seat.gpus.empty() || seat.cpus.empty() || !seat.near_cpus.empty() || far++ > 0) continue;
        example = sformat("Local rank {} of {} had CPUs {}, and GPU {} is near CPUs {}.", rank, node.host,
                          seat.cpus.list(), node.node.gpus[seat.gpus.front()].label(),
                          node.node.gpus[seat.gpus.front()].at.near_cpus.list());
      }
    }
    if (far == 0) return;
    advice_.push_back({"far-cores", sformat("{} had no core near the GPU", counted(far, "rank")),
                       example + " Ask the scheduler for cores beside the GPUs.", "gpuseat plan --explain"});
  }

  void find_throttling() {
    for (const gpu::Quantity cause : gpu::kSlowdowns) {
      // Reaching the power limit is what a well-used card does now and then.
      const double least = cause == gpu::kSlowedByPower ? 50 : 10;
      const Tracks slowed = where([&](const Track& track) { return track.working[cause] >= least; });
      if (slowed.empty()) continue;
      advice_.push_back({"throttled",
                         sformat("Slowed by {}: {}", gpu::kMetrics.at(cause).title, names(slowed)),
                         sformat("The clock of {} was held down for {:.0f}% of its work. {}",
                                 name(*slowed.front()), slowed.front()->working[cause].value_or(0),
                                 cause == gpu::kSlowedByPower ? "More processes will not draw more from it."
                                                              : "Tell the administrator."),
                         "nvidia-smi -q -d PERFORMANCE,TEMPERATURE,POWER"});
    }
  }

  void find_full_memory() {
    const Tracks full = where([](const Track& track) {
      const auto total = track.whole[gpu::kMemoryTotal];
      return total > 0 && track.most_memory_mib >= kFullMemoryPart * total.value_or(0);
    });
    if (full.empty()) return;
    advice_.push_back(
        {"memory", "Memory is nearly full on " + names(full),
         sformat("Up to {:.0f} of {:.0f} MiB were in use, so no more processes fit unless each takes less.",
                 full.front()->most_memory_mib.value_or(0),
                 full.front()->whole[gpu::kMemoryTotal].value_or(0)),
         ""});
  }

  const Summary& summary_;
  Means working_;
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> advise(const Summary& summary) { return Adviser(summary).advise(); }

}  // namespace gpuseat::monitor
