#pragma once

#include <string>

#include "placement/plan.h"
#include "rank/identity.h"
#include "rank/job_gpus.h"

namespace gpuseat::launch {

/// The ids of the reservations that a process runs inside.
inline constexpr const char* kReservationVariable = "GPUSEAT_SEAT_RESERVATION";

enum class Purpose {
  kShow,       ///< `plan`: all seats, for this node or a described one
  kDryRun,     ///< what `run` would do, with nothing started
  kWholeNode,  ///< one seat for each GPU of this node, as a start for `mps`, `batch` and `tune`
  kRun,
};

/// A plan with the circumstances that it was made in.
struct Launch {
  Plan plan;
  Environment env;
  rank::Job job;
  rank::Identity who;
  std::string host;
  /// Its seats are for tasks or for several copies, which are no ranks of whatever started this process.
  bool starts_tasks = false;
  std::string server_group = {};  ///< see part_server.h
};

/// The plan that follows from these facts, for one rank or, with `for_all`, for ranks that are yet to start.
Plan decide(Node node, const rank::Caller& caller, MpsFacts mps, Remarks remarks, bool for_all);

/// Gathers the facts and makes the plan. From kWholeNode on it writes, and only in the runtime directory.
Launch prepare(const Options& options, const Environment& inherited, Purpose purpose);

/// The same GPUs and cores for another number of copies. Its remarks are only those of the new seats.
Launch reseat(const Launch& launch, int ranks, const Options& options);

}  // namespace gpuseat::launch
