#include <map>
#include <thread>

#include "base/error.h"
#include "monitor/meters.h"
#include "monitor/summary.h"
#include "os/descriptor.h"
#include "os/files.h"

namespace gpuseat::monitor {
namespace {

using Outlines = std::vector<Outline>;

constexpr int kMostParts = 240;
constexpr double kShortestPart = 0.5;
/// A recorder outlives its ranks by a moment, which must not join their run to the next.
constexpr double kLeastOverlap = 0.25;

/// The recorder of a job that has just ended may not have written its end yet.
Outline settled_outline(const std::string& path, const os::Deadline& deadline) {
  const auto status = os::file_status(path);
  const bool fresh = status && wall_time() - static_cast<double>(status->st_mtime) < 12;
  Outline outline = read_outline(path);
  while (fresh && !outline.ended && !deadline.passed()) {
    std::this_thread::sleep_for(os::Milliseconds(20));
    outline = read_outline(path);
  }
  return outline;
}

Outlines read_outlines(const std::string& path, Strings& notes) {
  const auto status = os::file_status(path);
  const os::Deadline deadline(os::Milliseconds(500));
  if (status && !S_ISDIR(status->st_mode)) return {settled_outline(path, deadline)};
  const Strings names = filtered(os::list_directory(path),
                                 [](const std::string& name) { return name.ends_with(kRecordingSuffix); });
  if (length(names) > kMostRecordings)
    throw Error(sformat("{} has more than {} recordings", quoted(path), kMostRecordings),
                "move the older ones away");
  Outlines outlines;
  for (const std::string& name : names) {
    try {
      outlines.push_back(settled_outline(path + "/" + name, deadline));
    } catch (const Error& error) {
      notes.emplace_back(error.what());
    }
  }
  if (!outlines.empty()) return outlines;
  if (!notes.empty()) throw Error::relayed(notes.front());
  throw Error(sformat("{} {}", quoted(path), status ? "has no recordings" : "does not exist"),
              "make some with `gpuseat run --report DIR -- ./app`");
}

std::vector<Outlines> group_into_runs(Outlines outlines) {
  std::stable_sort(outlines.begin(), outlines.end(), [](const Outline& one, const Outline& other) {
    return one.heading.start < other.heading.start;
  });
  std::vector<Outlines> runs;
  double end = 0;
  for (Outline& outline : outlines) {
    const Heading& heading = outline.heading;
    const bool joins =
        !runs.empty() && (heading.start < end - kLeastOverlap ||
                          (!heading.launch.empty() && heading.launch == runs.back().back().heading.launch));
    if (!joins) runs.emplace_back();
    end = std::max(joins ? end : 0, heading.start + outline.seconds);
    runs.back().push_back(std::move(outline));
  }
  return runs;
}

/// Adds recordings to a summary, earliest first. Where several watched one GPU at once, the first counts.
class Merger {
 public:
  explicit Merger(Summary& summary)
      : summary_(summary),
        parts_(static_cast<int>(std::clamp<double>(summary.seconds / kShortestPart, 1, kMostParts))) {}

  void add(const Outline& outline) {
    const double offset = outline.heading.start - summary_.heading.start;
    const int node = node_of(outline.heading.host);
    std::map<int, int> track_at;
    const auto track_for = [&](const Contents& contents, int at) {
      if (!track_at.contains(at)) track_at[at] = track_of(node, contents.node.gpus[at]);
      return track_at[at];
    };
    const Contents contents = read_recording(
        outline.path,
        [&](const Contents& so_far, double time, int at, const gpu::Values& values) {
          if (time <= outline.seconds) add_sample(track_for(so_far, at), offset, offset + time, values);
        },
        [&](const Contents& so_far, const TaskSpan& task) {
          add_task(outline.heading.host, so_far.node, task);
        });
    for (const int at : contents.watched) {
      Track& track = summary_.tracks[track_for(contents, at)];
      for (const std::string& program : contents.programs[at]) intern(track.programs, program);
      for (const std::string& problem : contents.problems[at]) intern(track.problems, problem);
      for (const std::string& program : contents.escapes[at]) intern(track.escapes, program);
      for (const std::string& program : contents.rivals[at]) intern(track.rivals, program);
    }
    add_seats(summary_.nodes[node], contents);
    damaged_lines += contents.damaged_lines;
  }

  std::int64_t damaged_lines = 0;

 private:
  struct TrackProgress {
    double until = 0;
    Means since_work;
  };

  static bool same_gpu(const Gpu& one, const Gpu& other) {
    return one.uuid.empty() || other.uuid.empty() ? one.at.pci == other.at.pci && one.part == other.part
                                                  : one.uuid == other.uuid;
  }

  int node_of(const std::string& host) {
    const auto [found, is_new] = nodes_.emplace(host, length(summary_.nodes));
    if (is_new) summary_.nodes.push_back({host});
    return found->second;
  }

  int track_of(int node, const Gpu& gpu) {
    Ints& tracks = summary_.nodes[node].tracks;
    for (const int track : tracks) {
      if (same_gpu(summary_.tracks[track].gpu, gpu)) return track;
    }
    summary_.tracks.push_back(
        {.host = summary_.nodes[node].host, .gpu = gpu, .timeline = std::vector<Means>(parts_)});
    progress_.emplace_back();
    return tracks.emplace_back(length(summary_.tracks) - 1);
  }

  /// Fenced ranks may each know other GPUs of the node.
  static void add_seats(NodeSummary& summary, const Contents& contents) {
    if (summary.node.cores.empty()) summary.node.cores = contents.node.cores;
    std::vector<Gpu>& gpus = summary.node.gpus;
    Ints positions;
    for (const Gpu& gpu : contents.node.gpus) {
      const auto same = [&](const Gpu& other) { return same_gpu(gpu, other); };
      positions.push_back(static_cast<int>(std::find_if(gpus.begin(), gpus.end(), same) - gpus.begin()));
      if (positions.back() == length(gpus)) gpus.push_back(gpu);
    }
    for (RankedSeat seat : contents.seats) {
      for (int& at : seat.seat.gpus) at = positions[at];
      if (length(summary.seats) < kMostRanks) summary.seats.push_back(seat);
    }
  }

  void add_task(const std::string& host, const Node& node, TaskSpan task) {
    task.start = std::clamp(task.start - summary_.heading.start, 0.0, summary_.seconds);
    task.end = std::clamp(task.end - summary_.heading.start, task.start, summary_.seconds);
    summary_.tasks.add(host, node, task);
  }

  void add_sample(int number, double recording_start, double to, const gpu::Values& values) {
    Track& track = summary_.tracks[number];
    TrackProgress& progress = progress_[number];
    const double from = std::max(progress.until, recording_start);
    if (to <= from) return;
    progress.until = to;
    track.whole.add(values, to - from);
    const double width = summary_.seconds / parts_;
    for (int part = static_cast<int>(from / width); part < parts_ && part * width < to; ++part)
      track.timeline[part].add(values, std::min(to, (part + 1) * width) - std::max(from, part * width));
    track.most_memory_mib = std::max(track.most_memory_mib, values[gpu::kMemoryUsed]);
    const auto count = [](std::optional<double> value) {
      return static_cast<int>(std::min<double>(value.value_or(0), kMostRanks));
    };
    track.most_processes = std::max(track.most_processes, count(values[gpu::kProcesses]));

    // Plain utilisation lags by up to a second, so it only counts where there is nothing better. It is also
    // high before any process has come, while a driver that wakes up scrubs the memory.
    const bool scrubbing = !track.first_work && values[gpu::kProcesses] == 0;
    const bool works = values[gpu::kSm]
                           ? values[gpu::kSm] >= kLeastSmPercent
                           : !track.whole[gpu::kSm] && !scrubbing && values[gpu::kUtilisation] >= 1;
    if (works && !track.first_work) track.first_work = from;
    if (track.first_work) progress.since_work.add(values, to - from);
    if (!works) return;
    track.working.add(std::exchange(progress.since_work, {}));
    track.last_work = to;
    track.most_turn_takers = std::max(track.most_turn_takers, count(turn_takers(values)));
    if (turn_takers(values) > 1) track.sliced_seconds += to - from;
  }

  Summary& summary_;
  int parts_;
  std::map<std::string, int> nodes_;
  std::vector<TrackProgress> progress_;
};

/// "node2" before "node10".
void put_in_order(Summary& summary) {
  std::sort(summary.nodes.begin(), summary.nodes.end(), [](const NodeSummary& one, const NodeSummary& other) {
    return std::pair(one.host.size(), one.host) < std::pair(other.host.size(), other.host);
  });
  std::vector<Track> tracks;
  for (NodeSummary& node : summary.nodes) {
    std::stable_sort(node.tracks.begin(), node.tracks.end(), [&](int one, int other) {
      return summary.tracks[one].gpu.index < summary.tracks[other].gpu.index;
    });
    for (int& track : node.tracks) {
      tracks.push_back(std::move(summary.tracks[track]));
      track = length(tracks) - 1;
    }
  }
  summary.tracks = std::move(tracks);
}

void note_problems(Summary& summary) {
  std::map<std::string, std::vector<const Track*>> tracks_with;
  for (const Track& track : summary.tracks) {
    for (const std::string& problem : track.problems) tracks_with[problem].push_back(&track);
  }
  for (const auto& [problem, tracks] : tracks_with) {
    summary.notes.push_back(sformat(
        "{}: {}",
        tracks.size() == 1 ? tracks.front()->name(summary.nodes.size() > 1) : counted(tracks.size(), "GPU"),
        problem));
  }
  if (summary.tracks.empty()) summary.notes.emplace_back("the job had no GPU");
}

}  // namespace

Summary summarise(const std::string& path, std::optional<int> run) {
  Summary summary{path};
  const std::vector<Outlines> runs = group_into_runs(read_outlines(path, summary.notes));
  summary.runs = length(runs);
  summary.run = run.value_or(summary.runs);
  if (summary.run > summary.runs) {
    throw Error(
        sformat("{} holds {}, so there is no run {}", quoted(path), counted(runs.size(), "run"), summary.run),
        "give --run a lower number, or all");
  }
  Outlines chosen;
  for (int i = 0; i < summary.runs; ++i) {
    if (summary.run == kAllRuns || summary.run == i + 1) append(chosen, runs[i]);
  }
  summary.heading = chosen.front().heading;
  for (const Outline& outline : chosen)
    summary.seconds =
        std::max(summary.seconds, outline.heading.start - summary.heading.start + outline.seconds);

  Merger merger(summary);
  for (const Outline& outline : chosen) merger.add(outline);
  put_in_order(summary);
  note_problems(summary);
  const Outlines unended = filtered(chosen, [](const Outline& outline) { return !outline.ended; });
  if (!unended.empty()) {
    summary.notes.push_back(
        sformat("no end is marked in {}, as when a job still runs or was killed; what is there is shown",
                counted(unended.size(), "recording")));
  }
  if (merger.damaged_lines > 0)
    summary.notes.push_back(sformat("passed over: {}", counted(merger.damaged_lines, "damaged line")));
  return summary;
}

}  // namespace gpuseat::monitor
