#include "scheduler/time_left.h"

#include <ctime>

#include "os/spawn.h"
#include "rank/job.h"

namespace gpuseat::scheduler {
namespace {

std::string ask(const Strings& command, const Environment& env) {
  const os::Finished finished = os::run_helper({command, env}, os::Deadline(os::Milliseconds(15000)));
  return finished.status == 0 ? finished.output : "";
}

/// [DAYS-][[HOURS:]MINUTES:]SECONDS.
std::optional<double> clock_seconds(const std::string& text) {
  const Strings halves = split(text, '-');
  if (halves.empty()) return std::nullopt;
  double seconds = 0;
  for (const std::string& field : split(halves.back(), ':')) {
    if (!to_int(field)) return std::nullopt;
    seconds = seconds * 60 + *to_int(field);
  }
  return seconds + (halves.size() > 1 ? to_int(halves.front()).value_or(0) * 86400.0 : 0);
}

std::optional<double> pbs_seconds_left(const std::string& job, const Environment& env) {
  Environment record;
  for (const std::string& line : split(ask({"qstat", "-f", job}, env), '\n')) {
    if (const Strings sides = split(line, '='); sides.size() == 2) record.set(sides[0], sides[1]);
  }
  const auto limit = clock_seconds(record.get("Resource_List.walltime"));
  // The server hears of the time used only every two minutes, so the start is the better guide.
  std::tm start{.tm_isdst = -1};
  const bool has_start = ::strptime(record.get("stime").c_str(), "%a %b %d %H:%M:%S %Y", &start) != nullptr;
  const double used = std::max(has_start ? std::difftime(std::time(nullptr), std::mktime(&start)) : 0,
                               clock_seconds(record.get("resources_used.walltime")).value_or(0));
  return limit ? std::optional(*limit - used) : std::nullopt;
}

}  // namespace

std::optional<double> seconds_left(const Environment& env) {
  const rank::Job job = rank::find_job(env);
  if (job.scheduler == rank::Scheduler::kSlurm) {
    if (const auto end = to_double(env.get("SLURM_JOB_END_TIME")))
      return *end - static_cast<double>(std::time(nullptr));
    return clock_seconds(ask({"squeue", "--noheader", "--jobs", job.id, "--format=%L"}, env));
  }
  if (job.scheduler == rank::Scheduler::kPbs) return pbs_seconds_left(job.id, env);
  if (job.scheduler != rank::Scheduler::kLsf) return std::nullopt;
  // "1:23 L" is hours and minutes until the run limit; other letters stand for estimates.
  const std::string id = contains(job.id, "_") ? replaced(job.id, "_", "[") + "]" : job.id;
  const Strings answer = words(ask({"bjobs", "-noheader", "-o", "time_left", id}, env));
  return answer.size() == 2 && answer[1] == "L" ? clock_seconds(answer[0] + ":00") : std::nullopt;
}

}  // namespace gpuseat::scheduler
