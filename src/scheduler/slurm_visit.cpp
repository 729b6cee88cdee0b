#include "scheduler/slurm_visit.h"

#include "base/error.h"

namespace gpuseat::scheduler {
namespace {

constexpr const char* kSeeQueue = "see `squeue --me`";

/// A job, or a component of a heterogeneous one.
struct QueueLine {
  std::string id;
  std::string state;
  int nodes = 1;
  int tasks = 1;
  bool has_gpus_per_task = false;
  std::string leader;  ///< empty unless it is a component
  std::string offset;
};

/// squeue answers for the whole of an array, or of a heterogeneous job, whose number the job has.
std::vector<QueueLine> lines_for(const std::string& job, const Environment& env) {
  const os::Finished answer = os::run_helper(
      {{"squeue", "--noheader", "--jobs=" + job,
        "--Format=JobID:30,State:30,NumNodes:30,NumTasks:30,tres-per-task:200,HetJobID:30,HetJobOffset:30"},
       env},
      os::Deadline::after(30));
  std::vector<QueueLine> lines;
  for (const std::string& line : split(answer.status == 0 ? answer.output : "", '\n')) {
    const Strings fields = words(line);
    if (fields.size() != 7) continue;
    lines.push_back({fields[0], fields[1], to_int(fields[2]).value_or(1), to_int(fields[3]).value_or(1),
                     contains(fields[4], "gpu"), to_int(fields[5]) > 0 ? fields[5] : "", fields[6]});
  }
  const auto plus = job.find('+');
  const bool several = lines.size() > 1;
  std::erase_if(lines, [&](const QueueLine& line) {
    if (plus != std::string::npos) return line.offset != job.substr(plus + 1);
    return several && line.leader.empty() && line.id != job;
  });
  if (!lines.empty()) return lines;
  throw Error(sformat("Slurm knows no single job {}{}", quoted(job),
                      answer.status == 0 ? "" : sformat(" ({})", trim(answer.output))),
              kSeeQueue);
}

}  // namespace

Visit visit_slurm_job(const std::string& job, Environment env) {
  if (job.find_first_not_of("0123456789_+") != std::string::npos)
    throw Error(sformat("--job {} is not a job's number", quoted(job)), kSeeQueue);
  // Those of another job would be taken as options.
  const auto configuration = env.find("SLURM_CONF");
  env.remove_starting_with("SLURM_");
  env.remove_starting_with("SRUN_");
  env.apply({{"SLURM_CONF", configuration}, {"CUDA_VISIBLE_DEVICES", std::nullopt}});
  const std::vector<QueueLine> lines = lines_for(job, env);
  const QueueLine& first = lines.front();
  // Slurm gives no task more GPUs than the job asked for each.
  const bool per_task = std::ranges::any_of(lines, &QueueLine::has_gpus_per_task);
  int tasks = 0;
  Strings offsets;
  for (const QueueLine& line : lines) {
    if (line.state != "RUNNING")
      throw Error(sformat("job {} is {}, not running", job, lower(line.state)), kSeeQueue);
    tasks += per_task ? line.tasks : line.nodes;
    offsets.push_back(line.offset);
  }
  Strings command{
      "srun", "--overlap", "--whole", "--mpi=none", "--kill-on-bad-exit=0", "--job-name=gpuseat-top"};
  if (first.leader.empty()) {
    append(command,
           {"--jobid=" + first.id, sformat("--nodes={}", first.nodes), sformat("--ntasks={}", tasks)});
  } else {
    append(command, {"--jobid=" + first.leader, "--het-group=" + join(offsets, ",")});
  }
  if (!per_task) command.emplace_back("--ntasks-per-node=1");
  return {command, std::move(env), tasks};
}

}  // namespace gpuseat::scheduler
