#include "script/submit.h"

#include "os/spawn.h"

namespace gpuseat::script {
namespace {

/// The id in "123;cluster" or "Submitted batch job 123", "123.server", or "Job <123> is submitted to ...".
std::string id_in(const std::string& line) {
  if (line.starts_with("Job <")) return line.substr(5, line.find('>') - 5);
  const Strings parts = words(line);
  if (line.starts_with("Submitted batch job ") && parts.size() > 3) return parts[3];
  const bool bare = parts.size() == 1 && std::isdigit(static_cast<unsigned char>(line[0])) != 0;
  return bare ? line.substr(0, line.find(';')) : "";
}

}  // namespace

Submission submit(Scheduler scheduler, const std::string& script, const Environment& env) {
  Strings command{scheduler == Scheduler::kPbs ? "qsub" : "bsub"};
  if (scheduler == Scheduler::kSlurm) command = {"sbatch", "--parsable"};
  const os::Finished finished =
      os::run_helper({command, env, script}, os::Deadline(os::Milliseconds(300000)));
  if (!finished.status) {
    throw Error(command[0] + " gave no answer in five minutes",
                "see whether the job is in the queue before you submit it again");
  }
  if (finished.status != 0) {
    throw Error(sformat("{} did not take the job: {}", command[0], trim(finished.output)),
                "leave out --submit to see the script");
  }
  // Sites put banners around the answer.
  Strings lines = split(trim(finished.output), '\n');
  for (int line = length(lines) - 1; line >= 0; --line) {
    std::string id = id_in(lines[line]);
    if (id.empty()) continue;
    lines.erase(lines.begin() + line);
    return {std::move(id), lines.empty() ? "" : join(lines, "\n") + "\n"};
  }
  throw Error(sformat("{} named no job: {}", command[0], quoted(finished.output)),
              "see whether the job is in the queue before you submit it again");
}

}  // namespace gpuseat::script
