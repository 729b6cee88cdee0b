#pragma once

#include <functional>
#include <string>

#include "search/autopilot.h"

namespace gpuseat::test {

/// A card's throughput for each number of working clients, in units of one client alone.
using Curve = std::function<double(int count, int share)>;

using Points = std::vector<std::pair<int, double>>;

/// Straight between measured points, whose first is for one client, and level after the last. A share without
/// points of its own changes nothing.
Curve measured(const Points& points, const std::map<int, Points>& by_share = {});
/// The most that up to 32 clients get done.
double peak_of(const Curve& curve, int share = 100);
/// Those that were measured on an H100 or an H200 with 16 cores, by program.
const std::vector<std::pair<std::string, Curve>>& recorded_curves();

/// A batch on one card.
struct ImaginedBatch {
  Curve curve;
  int tasks = 64;
  double seconds_alone = 8;     ///< of GPU work
  double spread = 0;            ///< of that among tasks, as a part of it
  double start_up = 0.5;        ///< before a task opens the card
  double opening = 0;           ///< of the driver's time, which all that open the card share
  bool tries_the_card = false;  ///< with a few launches as it opens it, as GROMACS does
  double closing = 0;           ///< after a task's last launch, in which it ends its context
  double noise = 0.1;           ///< of a task's launches in one step
  bool are_unlike = false;      ///< in how many launches the same work takes
  bool load_library = true;
  bool is_container = false;  ///< so that it is known beforehand that they do not
  Curve later_curve = {};
  double change_at = 0;
  double only_one_until = 0;  ///< the others are added then
  int most = 32;
  unsigned seed = 1;
};

struct Replay {
  double seconds = 0;
  std::optional<search::Autopilot::Finding> finding;
  int most_started = 0;
  double worst_error = 0;  ///< of the curves that it gave on the way, as a logarithm
  double longest_wait = 0;
  std::vector<double> work;  ///< that each task got done
};

/// Under the autopilot, or with one number throughout. It ends early after `most_seconds`.
Replay replay(const ImaginedBatch& batch, std::optional<int> by_hand = {}, double most_seconds = 1e5);
/// The seconds of the best of the usual fixed numbers.
double best_by_hand(const ImaginedBatch& batch);

}  // namespace gpuseat::test
