#include "placement/seat_environment.h"
#include "placement/seat_variables.h"
#include "report/plan_views.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

std::string nearness(const Seat& seat) {
  if (seat.gpus.empty() || seat.cores == 0) return "";
  if (seat.near_cores == seat.cores) return "near";
  return seat.near_cores == 0 ? "far"
                              : sformat("{} near, {} far", seat.near_cores, seat.cores - seat.near_cores);
}

std::string sharing(const Plan& plan, const Seat& seat) {
  if (seat.daemon < 0) return "";
  return sformat("{}{}", plan.daemons[seat.daemon].running ? "adopt" : "start",
                 seat.share ? sformat(", {}%", *seat.share) : "");
}

std::string gpu_models(const Plan& plan, const Ints& gpus) {
  Strings models;
  for (const int at : gpus) {
    const Gpu& gpu = plan.node.gpus[at];
    intern(models, gpu.model.empty() ? std::string(vendor_name(gpu.vendor)) : printable(gpu.model));
  }
  return join(models, ", ");
}

}  // namespace

std::string mps_action(const Plan& plan, const Ints& ranks) {
  std::string action = "off";
  for (const int rank : ranks) {
    const int daemon = plan.seats[rank].daemon;
    if (daemon >= 0 && !plan.daemons[daemon].running) return "start";
    if (daemon >= 0) action = "adopt";
  }
  return action;
}

std::string plan_summary(const Plan& plan, const Ints& ranks) {
  Ints gpus;
  IdSet cpus;
  for (const int rank : ranks) {
    for (const int gpu : plan.seats[rank].gpus) intern(gpus, gpu);
    cpus |= plan.seats[rank].cpus;
  }
  Strings resources;
  if (!gpus.empty())
    resources.push_back(sformat("{} ({})", counted(gpus.size(), "GPU"), gpu_models(plan, gpus)));
  if (!cpus.empty()) resources.push_back(counted(plan.node.cores_touching(cpus), "core"));
  const bool all = ranks.size() == plan.seats.size();
  return sformat("{} on {}{}",
                 all ? counted(ranks.size(), "rank")
                     : sformat("Local rank {} of {}", join(ranks, ","), plan.seats.size()),
                 resources.empty() ? "nothing" : join(resources, " and "),
                 mps_action(plan, ranks) == "off" ? "" : ", with MPS");
}

std::string plan_table(const Plan& plan, const Ints& ranks) {
  std::vector<Strings> rows{{"RANK", "GPU", "CORES", "CPUS", "MEMORY", "NIC", "DISTANCE", "MPS"}};
  for (const int rank : ranks) {
    const Seat& seat = plan.seats[rank];
    rows.push_back({std::to_string(rank), plan.node.gpu_labels(seat.gpus),
                    seat.cores == 0 ? "" : std::to_string(seat.cores), seat.cpu_list(),
                    seat.numa.empty() ? "" : "numa " + seat.numa.list(),
                    seat.nic < 0 ? "" : plan.node.nics[seat.nic].name, nearness(seat), sharing(plan, seat)});
  }
  return sformat("{}\n\n{}", plan_summary(plan, ranks), aligned(rows));
}

std::string plan_reasons(const Plan& plan, const Ints& ranks, const Environment& env) {
  std::string text = "\nWhy:\n";
  for (const std::string& reason : plan.remarks.reasons) text += sformat("- {}\n", printable(reason));
  for (const OwnedGpu& owned : plan.allocation.gpus.gpus) {
    const Gpu& gpu = plan.node.gpus[owned.at];
    if (gpu.index >= 0)
      text += sformat("- GPU {} at {} is near CPUs {}\n", gpu.label(), gpu.at.pci, gpu.at.near_cpus.list());
  }
  text += sformat("\nRank {} gets:\n", ranks.front());
  for (const auto& [name, value] : placement::seat_environment(plan, ranks.front(), env)) {
    if (name == placement::kDefaultsVariable) continue;
    text += value ? sformat("  {}={}\n", name, printable(*value)) : sformat("  no {}\n", name);
    text += sformat("      {}\n", printable(placement::reason_for(plan, name)));
  }
  const programs::Requirements& program = plan.allocation.program;
  if (program.has(programs::kOwnThreads) && !program.has(programs::kReadsOurThreads))
    text += sformat("OMP_NUM_THREADS is not set, since {} settles the number of threads.\n",
                    program.who(programs::kOwnThreads));
  return text;
}

}  // namespace gpuseat::report
