#pragma once

#include <functional>
#include <string>

#include "autopilot/autopilot.h"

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

/// A batch of like tasks on one card.
struct ImaginedBatch {
  Curve curve;
  int tasks = 64;
  double seconds_alone = 8;    ///< of GPU work
  double spread = 0;           ///< of that among tasks, as a part of it
  int empty_tasks = 0;         ///< the first ones, which have no work
  double start_up = 0.2;       ///< before a task asks for its context
  double context = 0.1;        ///< if it is the only one being made
  double quick_context = 0.1;  ///< with one connection
  double one_connection_speed = 0.8;
  bool makes_two_contexts = false;
  double compiling = 0;  ///< of the tasks that start before any has worked, whose memory rises meanwhile
  double warm_up = 0;    ///< with a context, and no work for the GPU
  double ending = 0;     ///< in the driver, after its work
  double noise = 0.02;   ///< of a reading of the counter
  /// What the counter shows; by default the throughput.
  Curve counter = {};
  bool has_counters = true;
  Curve later_curve = {};
  double change_at = 0;
  int most = 32;
  int cores = 16;
  Ints shares = {};
  unsigned seed = 1;
};

struct Replay {
  double seconds = 0;
  autopilot::Setting last;  ///< while tasks still waited
  int most_started = 0;
  int with_one_connection = 0;
  std::string reason;
  double found_at = 0;  ///< when it first had the last choice
};

/// Under the autopilot, or with one setting throughout.
Replay replay(const ImaginedBatch& batch, std::optional<autopilot::Setting> by_hand = {});
/// The seconds of the best of all fixed numbers, with each of the batch's shares.
double best_by_hand(const ImaginedBatch& batch);

}  // namespace gpuseat::test
