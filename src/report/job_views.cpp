#include "report/job_views.h"

#include <ctime>

#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

std::string local_minute(double time) {
  const auto seconds = static_cast<std::time_t>(time);
  std::tm local{};
  ::localtime_r(&seconds, &local);
  return sformat("{}-{:02}-{:02} {:02}:{:02}", local.tm_year + 1900, local.tm_mon + 1, local.tm_mday,
                 local.tm_hour, local.tm_min);
}

}  // namespace

std::string jobs_text(const std::vector<jobs::SubmittedJob>& all) {
  if (all.empty()) return "You have submitted no job on this host.\n";
  std::vector<Strings> rows{{"ID", "NAME", "STATE", "STATUS", "SUBMITTED", "GPUS", "TOOK", "COMMAND"}};
  int interrupted = 0;
  for (const jobs::SubmittedJob& job : all) {
    const auto end = job.is_over() ? job.ended : os::wall_time();
    rows.push_back({job.id, printable(job.name), std::string(job_state_name(job.state)),
                    job.status ? std::to_string(*job.status) : "", local_minute(job.submitted),
                    printable(job.gpus), job.started && end ? duration_text(*end - *job.started) : "",
                    std::string(trim(fitted(printable(job.command), 60)))});
    interrupted += job.state == jobs::JobState::kInterrupted ? 1 : 0;
  }
  if (interrupted == 0) return aligned(rows);
  return aligned(rows) +
         sformat("\n`gpuseat queue requeue` queues the {} again.\n", counted(interrupted, "interrupted job"));
}

std::string jobs_json(const std::vector<jobs::SubmittedJob>& all, const jobs::JobStore& store) {
  Json list = Json::array();
  for (const jobs::SubmittedJob& job : all) {
    list.push_back({{"id", job.id},
                    {"name", text_or_null(job.name)},
                    {"state", job_state_name(job.state)},
                    {"status", or_null(job.status)},
                    {"command", job.command},
                    {"directory", job.directory},
                    {"after", job.after},
                    {"submitted", job.submitted},
                    {"started", or_null(job.started)},
                    {"ended", or_null(job.ended)},
                    {"gpus", text_or_null(job.gpus)},
                    {"log", store.log_path(job.id)}});
  }
  return dump({{"schema", 1}, {"jobs", list}});
}

}  // namespace gpuseat::report
