#include "placement/plan.h"

namespace gpuseat {

std::string Seat::cpu_list() const {
  const IdSet far = cpus - near_cpus;
  if (near_cpus.empty() || far.empty() || near_cpus.ids().back() < far.first()) return cpus.list();
  return near_cpus.list() + "," + far.list();
}

Ints Plan::known_ranks() const {
  const bool others_unknown =
      allocation.gpus.handed_of || (allocation.cores.keep && allocation.cores.kept.empty());
  if (allocation.own_rank && others_unknown) return {*allocation.own_rank};
  return first_numbers(length(seats));
}

std::string Plan::key(const Daemon& daemon) const {
  const auto names = [&](const Ints& gpus) {
    Strings all;
    for (const int at : gpus)
      all.push_back(node.gpus[at].uuid.empty() ? node.gpus[at].at.pci : node.gpus[at].uuid);
    return join(all, ",");
  };
  return daemon.serves == daemon.gpus ? names(daemon.gpus)
                                      : names(daemon.serves) + " of " + names(daemon.gpus);
}

const OwnedGpu& Plan::owned(int gpu) const {
  return *std::find_if(job_gpus.begin(), job_gpus.end(),
                       [&](const OwnedGpu& candidate) { return candidate.at == gpu; });
}

}  // namespace gpuseat
