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

const OwnedGpu& Plan::owned(int gpu) const {
  const std::vector<OwnedGpu>& gpus = allocation.gpus.gpus;
  return *std::find_if(gpus.begin(), gpus.end(),
                       [&](const OwnedGpu& candidate) { return candidate.at == gpu; });
}

}  // namespace gpuseat
