#include "scheduler/submission.h"

#include "base/error.h"
#include "scheduler/backend.h"

namespace gpuseat::scheduler {

Strings directive_lines(JobRequest request) {
  const Backend& target = backend(request.scheduler);
  for (const std::string& directive : request.directives) {
    if (target.asks_for_gpus(directive)) request.gpu_request = "";
  }
  if (request.queue_request) request.queue.clear();
  Strings options = target.directives(request);
  options.push_back(request.queue_request.value_or(""));
  append(options, request.directives);
  Strings lines;
  for (const std::string& option : options) {
    if (trim(option).empty()) continue;
    for (const std::string& word : words(option)) {
      if (!holds(request.forbidden, word.substr(0, word.find('=')))) continue;
      throw Error(sformat("this site forbids the directive {}", quoted(option)), "leave it out");
    }
    lines.push_back(sformat("{} {}", target.facts().directive_prefix, option));
  }
  return lines;
}

Scheduler installed_scheduler(const Environment& env) {
  using enum Scheduler;
  // Slurm and LSF come with imitations of qsub, and Grid Engine has one of its own.
  for (const Scheduler scheduler : {kSlurm, kLsf, kGridEngine, kPbs, kFlux}) {
    if (backend(scheduler).is_installed(env)) return scheduler;
  }
  return Scheduler::kNone;
}

Submission submit(Scheduler scheduler, const std::string& script, const Environment& env) {
  constexpr const char* kLookFirst = "see whether the job is in the queue before you submit it again";
  const Strings command = words(backend(scheduler).facts().submit);
  const os::Finished finished =
      os::run_helper({command, env, script}, os::Deadline(os::Milliseconds(300000)));
  if (!finished.status) throw Error(command[0] + " gave no answer in five minutes", kLookFirst);
  if (finished.status != 0) {
    throw Error(sformat("{} did not take the job: {}", command[0], trim(finished.output)),
                "leave out --submit to see the script");
  }
  // Sites put banners around the answer.
  Strings lines = split(trim(finished.output), '\n');
  for (int line = length(lines) - 1; line >= 0; --line) {
    std::string id = backend(scheduler).submitted_id(lines[line]);
    if (id.empty()) continue;
    lines.erase(lines.begin() + line);
    return {std::move(id), lines.empty() ? "" : join(lines, "\n") + "\n"};
  }
  throw Error(sformat("{} named no job: {}", command[0], quoted(finished.output)), kLookFirst);
}

std::string clock_time(int seconds) {
  return sformat("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

}  // namespace gpuseat::scheduler
