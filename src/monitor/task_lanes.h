#pragma once

#include <array>
#include <map>

#include "monitor/recording.h"

namespace gpuseat::monitor {

/// What a chart tells apart among the outcomes of attempts, the worst last.
enum class Fate { kDone, kStopped, kRetried, kTimedOut, kFailed };
inline constexpr int kFates = 5;

/// One attempt, or several short ones in a row.
struct Bar {
  double start = 0;
  double end = 0;
  Fate fate = Fate::kDone;  ///< the worst
  TaskSpan shown;           ///< the first that had this fate
  std::int64_t attempts = 1;
  std::int64_t undone = 0;  ///< those with another fate than kDone
};

/// The attempts of a batch, in lanes in which none overlap. However many there are, short ones are joined
/// until there are few enough to draw.
class TaskLanes {
 public:
  using Lane = std::vector<Bar>;
  /// In the order of display, where node2 comes before node10.
  struct LaneGroup {
    std::string host;
    int index = 0;
    std::string gpu;  ///< its label; empty for tasks that had none

    bool operator<(const LaneGroup& other) const;
  };

  /// Times count from the run's start. Attempts that come in the order of their ends take the fewest lanes.
  void add(const std::string& host, const Node& node, const TaskSpan& task);

  std::map<LaneGroup, std::vector<Lane>> groups;
  std::array<std::int64_t, kFates> attempts{};  ///< by Fate
  std::int64_t left_out = 0;                    ///< for want of lanes
  double grain = 0;                             ///< no joined bar is longer

 private:
  bool add_to(const LaneGroup& group, const Bar& bar);
  void extend(Lane& lane, const Bar& bar);
  void coarsen();

  int lanes_ = 0;
  int bars_ = 0;
};

}  // namespace gpuseat::monitor
