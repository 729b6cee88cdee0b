#pragma once

#include <functional>

#include "gpu/metrics.h"
#include "placement/plan.h"

/// A recording is one text file from one node, only ever added to. docs/developing.md has the format.
namespace gpuseat::monitor {

inline constexpr int kRecordingVersion = 2;
inline constexpr std::string_view kRecordingSuffix = ".recording";
inline constexpr int kMostRecordings = 100000;

/// What a recording says first.
struct Heading {
  double start = 0;  ///< seconds since 1970; the other times count from here
  std::string host;
  std::string launch;  ///< the same on all nodes of one launch, where the launcher tells
  std::string job;
  std::string kind;  ///< "run", "rank" under a launcher, "batch", or "node" for whatever ran there
  std::string command;
  bool is_command_whole = true;
  std::string launcher = {};  ///< the words before gpuseat's, for a shell, where they are known
  /// gpuseat's own flags, each with its value. Release 0.1.0 kept none.
  std::optional<Strings> flags = {};
};

/// One attempt at a batch's task.
struct TaskSpan {
  int id = 0;
  Ints gpus;         ///< positions in Node::gpus
  double start = 0;  ///< seconds since 1970
  double end = 0;
  std::string outcome;  ///< as the journal names it
  std::string reason;
  std::string command;
};

/// The value of an --env may be a secret, so the shell that the flag is pasted into must supply it.
Strings without_values(Strings flags);

/// These give whole lines. `watched` and `gpu` are positions in Node::gpus.
std::string heading_lines(const Heading& heading, const Node& node, const Ints& watched);
std::string seat_lines(const Plan& plan, const Ints& ranks);
/// Takes back the seats before it.
std::string reseat_line();
std::string sample_line(double time, int gpu, const gpu::Values& values);
std::string problem_line(int gpu, std::string_view text);
std::string program_line(int gpu, std::string_view name);
/// A program that pinned itself outside its seat.
std::string escape_line(int gpu, std::string_view name);
/// A program that ran under MPS without a share, while another did too.
std::string rival_line(int gpu, std::string_view name);
/// Keeps only the beginning of a long reason or command.
std::string task_line(const TaskSpan& task);
std::string end_line(double time);

/// What the two ends of a file tell.
struct Outline {
  std::string path;
  Heading heading;
  double seconds = 0;
  bool ended = false;  ///< as opposed to cut short, or still being written
};

/// Throws for a file that is no recording, or one of a later release.
Outline read_outline(const std::string& path);

/// All but the samples.
struct Contents {
  Node node;
  Ints watched;
  std::vector<RankedSeat> seats;
  // For each GPU.
  std::vector<Strings> programs;
  std::vector<Strings> problems;
  std::vector<Strings> escapes;
  std::vector<Strings> rivals;
  int damaged_lines = 0;
};

using SampleReader = std::function<void(const Contents& so_far, double time, int gpu, const gpu::Values&)>;
using TaskReader = std::function<void(const Contents& so_far, const TaskSpan&)>;

/// Reads line by line, so that a recording of any length takes the same memory.
Contents read_recording(const std::string& path, const SampleReader& on_sample, const TaskReader& on_task);

}  // namespace gpuseat::monitor
