#include "reserve/suspension.h"

#include "exec/stop.h"
#include "gpu/checkpoint.h"
#include "os/files.h"
#include "os/memory.h"
#include "os/spawn.h"

namespace gpuseat::reserve {
namespace {

/// Left to the machine's other programs.
constexpr double kSpareMib = 512;
constexpr std::string_view kMoved = "moved";

Ints pids_among(const Strings& list) {
  Ints pids;
  for (const std::string& word : list) {
    if (const auto pid = to_int(word)) pids.push_back(*pid);
  }
  return pids;
}

Ints move(const std::string& where, const Ints& pids, const Environment& env) {
  const os::Finished helper = os::run_helper(
      {{"/proc/self/exe", kCheckpointCommand, where, join(pids, ",")}, env, "", {SIGHUP, SIGINT, SIGTERM}},
      os::Deadline::never());
  if (helper.output.starts_with(kMoved)) return pids_among(words(helper.output));
  if (helper.status == 0) throw Error::relayed(std::string(trim(helper.output)));
  throw Error(sformat("the process that moves GPU state ended with status {}", helper.status.value_or(0)),
              "try again");
}

}  // namespace

Ints suspend_tree(exec::Tree& tree, double gpu_mib, const Environment& env) {
  const exec::Members members = tree.members();
  if (exec::is_under_mps(members, env)) {
    throw Error("the job runs under MPS, whose clients the driver cannot suspend",
                "start a job that is to be suspended with --mps off");
  }
  const double available = os::available_memory_mib();
  if (gpu_mib + kSpareMib > available) {
    throw Error(sformat("the job has {:.0f} MiB on the GPU, and only {:.0f} MiB of host memory are free",
                        gpu_mib, available),
                "free some, or let the job run");
  }
  Ints pids;
  for (const exec::Member& member : members) pids.push_back(member.id.pid);
  // The driver cannot reach one that Ctrl-Z has stopped.
  exec::unpause(members);
  Ints moved = move("host", pids, env);
  // The others too, or a script would start its next program on the card. One may fork meanwhile.
  for (int round = 0; round < 2; ++round) exec::pause(tree.members());
  return moved;
}

void resume_tree(exec::Tree& tree, const Ints& cuda_processes, const Environment& env) {
  const exec::Members members = tree.members();
  exec::unpause(
      filtered(members, [&](const exec::Member& member) { return holds(cuda_processes, member.id.pid); }));
  try {
    if (!cuda_processes.empty()) move("gpu", cuda_processes, env);
  } catch (const Error&) {
    exec::pause(tree.members());
    throw;
  }
  // Children first, so that no parent finds its child stopped.
  exec::unpause({members.rbegin(), members.rend()});
}

std::string run_checkpoint(const Strings& arguments) {
  if (arguments.size() != 2)
    throw Error(sformat("{} is run by gpuseat itself", kCheckpointCommand), "use `gpuseat queue suspend`");
  Ints pids = pids_among(split(arguments[1], ','));
  try {
    if (arguments[0] == "host") pids = gpu::move_to_host(pids);
    if (arguments[0] == "gpu") gpu::move_to_gpu(pids);
    return sformat("{} {}\n", kMoved, join(pids, " "));
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace gpuseat::reserve
