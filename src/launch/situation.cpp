#include "launch/situation.h"

#include "base/error.h"
#include "launch/share_records.h"
#include "placement/gpu_selection.h"
#include "topology/discovery.h"

namespace gpuseat::launch {

Situation look_at_node(const Options& options, const Environment& env) {
  Situation here{options, rank::look_around(env), rank::find_job(env)};
  scheduler::add_confinement(here.around);
  // A file's CPUs need not be this machine's.
  if (!options.topology.empty()) here.around.affinity = here.around.cpuset = std::nullopt;
  scheduler::allow_questions(here.around);
  try {
    here.who = rank::identify(here.around, here.job, options);
  } catch (const Error& error) {
    here.identity_problem = error.what();
  }
  here.node = topology::discover({options.topology});
  apply_share_records(here.node, env);
  return here;
}

std::pair<Ints, std::string> gpus_to_watch(const Situation& here) {
  rank::Surroundings around = here.around;
  if (here.job.scheduler == rank::Scheduler::kNone) around.env = {};
  Node node = here.node;
  Remarks unheard;
  GpuAllocation gpus =
      rank::examine_job_gpus(node, {around, here.job, here.who, here.options}, {}, unheard).allocation;
  // What a mask adds to the node has no card behind it that could be asked.
  std::erase_if(gpus.gpus, [&](const OwnedGpu& gpu) { return gpu.at >= length(here.node.gpus); });
  if (gpus.gpus.empty()) {
    const auto failure = gpu::driver_failure();
    return {{},
            (gpus.absence.empty() ? "the job's GPUs cannot be found" : gpus.absence) +
                (failure ? ": " + failure->cause : "")};
  }
  const GpuOptions narrowing{.gpus = here.options.gpus, .exclude_gpus = here.options.exclude_gpus};
  placement::select_gpus(node, narrowing, gpus, unheard);
  Ints positions = gpus.positions();
  std::sort(positions.begin(), positions.end());
  return {positions, ""};
}

}  // namespace gpuseat::launch
