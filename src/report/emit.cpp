#include "report/emit.h"

#include <functional>

#include "base/error.h"
#include "catalog/launchers.h"
#include "placement/seat_environment.h"
#include "placement/seat_variables.h"
#include "placement/sharing.h"
#include "rank/gpu_mask.h"
#include "report/plan_views.h"

namespace gpuseat::report {
namespace {

std::string for_each_seat(const Plan& plan, std::string_view separator,
                          const std::function<std::string(const Seat&)>& text) {
  Strings pieces;
  for (const Seat& seat : plan.seats) pieces.push_back(text(seat));
  return join(pieces, separator);
}

IdSet gpu_numbers(const Plan& plan, const Seat& seat) {
  if (seat.gpus.empty()) throw Error("Slurm's flags cannot leave a rank without a GPU", "use --emit shell");
  IdSet numbers;
  for (const int gpu : seat.gpus) {
    const auto number = to_int(plan.owned(gpu).number);
    if (!number) throw Error("a launcher's flags cannot name a GPU's tile", "use --emit shell");
    numbers.add(*number);
  }
  return numbers;
}

bool has_gpus(const Plan& plan) { return !plan.allocation.gpus.gpus.empty(); }

std::string slurm_flags(const Plan& plan) {
  std::string flags = sformat("--ntasks-per-node={} --cpu-bind=mask_cpu:{}", plan.seats.size(),
                              for_each_seat(plan, ",", [](const Seat& seat) { return seat.cpus.hex(); }));
  if (plan.options.memory == MemoryPolicy::kBind) {
    flags +=
        " --mem-bind=mask_mem:" + for_each_seat(plan, ",", [](const Seat& seat) { return seat.numa.hex(); });
  }
  if (!has_gpus(plan)) return flags + "\n";
  const bool single = std::all_of(plan.seats.begin(), plan.seats.end(),
                                  [](const Seat& seat) { return seat.gpus.size() == 1; });
  const auto gpus = [&](const Seat& seat) {
    return single ? gpu_numbers(plan, seat).list() : gpu_numbers(plan, seat).hex();
  };
  return sformat("{} --gpu-bind={}_gpu:{}\n", flags, single ? "map" : "mask", for_each_seat(plan, ",", gpus));
}

/// A rank file counts cores as hwloc orders them, not by the kernel's numbers.
std::string rank_file(const Plan& plan, int nodes) {
  Strings slots;
  for (const Seat& seat : plan.seats) {
    IdSet cores;
    for (int core = 0; core < length(plan.node.cores); ++core) {
      if (plan.node.cores[core].cpus.intersects(seat.cpus)) cores.add(core);
    }
    slots.push_back(cores.list());
  }
  std::string text =
      "# For mpirun --rankfile FILE, on whole nodes. Slots are hwloc's logical core numbers.\n";
  for (int rank = 0; rank < nodes * length(slots); ++rank) {
    // +nK is the job's K-th node, which means nothing outside a job.
    const std::string host = nodes == 1 ? "localhost" : sformat("+n{}", rank / length(slots));
    text += sformat("rank {}={} slot={}\n", rank, host, slots[rank % length(slots)]);
  }
  return text;
}

std::string mpich_flags(const Plan& plan) {
  return sformat("-ppn {} -bind-to user:{}\n", plan.seats.size(),
                 for_each_seat(plan, ",", [](const Seat& seat) { return join(seat.cpus.ids(), "+"); }));
}

std::string pals_flags(const Plan& plan) {
  std::string flags = sformat("--ppn {} --cpu-bind list:{}", plan.seats.size(),
                              for_each_seat(plan, ":", [](const Seat& seat) { return seat.cpus.list(); }));
  if (plan.options.memory == MemoryPolicy::kBind) {
    flags +=
        " --mem-bind list:" + for_each_seat(plan, ":", [](const Seat& seat) { return seat.numa.list(); });
  }
  return flags + "\n";
}

/// ${A:-${B:-}} over the launchers' variables, the inner launchers' first.
std::string first_set(std::string_view catalog::Launcher::*field) {
  Strings names;
  for (const catalog::Launcher& launcher : catalog::launchers()) {
    for (const std::string& name : words(launcher.*field)) intern(names, name);
  }
  return sformat("${{{}:-{}", join(names, ":-${"), std::string(names.size(), '}'));
}

std::string wrapper_case(const Plan& plan, int rank) {
  const Seat& seat = plan.seats[rank];
  Strings steps;
  EnvironmentChanges changes = placement::seat_environment(plan, rank, {});
  const std::string defaults = " " + changes[placement::kDefaultsVariable].value_or("");
  for (const auto& [name, value] : changes) {
    if (!value || name.starts_with("GPUSEAT_")) continue;
    const bool users_first = name.starts_with("OMP_") || contains(defaults, " " + name + ":");
    steps.push_back(users_first ? sformat("[ -n \"${0}\" ] || export {0}={1}", name, shell_word(*value))
                                : sformat("export {}={}", name, shell_word(*value)));
  }
  Strings binding;
  if (!plan.options.keep_cpus && !seat.cpus.empty()) binding = {"taskset", "-c", seat.cpus.list()};
  if (plan.options.memory == MemoryPolicy::kBind && !seat.numa.empty())
    append(binding, {"numactl", "--membind=" + seat.numa.list()});
  steps.push_back(sformat("exec {}{}\"$@\"", shell_line(binding), binding.empty() ? "" : " "));
  return sformat("  {})\n    {} ;;\n", rank, join(steps, "\n    "));
}

/// The wrapper's numbers are right only where the job has the GPUs that the plan had.
std::string mask_guard(const Plan& plan) {
  if (!has_gpus(plan)) return "";
  const Vendor vendor = plan.node.gpus[plan.allocation.gpus.gpus.front().at].vendor;
  Strings numbers;
  for (const OwnedGpu& gpu : plan.allocation.gpus.gpus) numbers.push_back(gpu.number);
  const std::string variable = rank::mask_variable(vendor);
  return sformat(
      "for gpu in {1}; do\n"
      "  case ,${{{0}-$gpu}}, in\n"
      "    *,\"$gpu\",* | ,GPU-*) ;;\n"
      "    *) echo \"$0: GPU $gpu is not in {0}; emit the wrapper again for this job's GPUs\" >&2; exit 125 "
      ";;\n"
      "  esac\n"
      "done\n{2}",
      variable, shell_line(numbers),
      vendor == Vendor::kAmd ? "unset " + join(rank::stacked_amd_variables(), " ") + "\n" : "");
}

std::string wrapper(const Plan& plan) {
  std::string text = sformat(
      "#!/bin/sh\n"
      "# {}. Written by `gpuseat plan --emit shell`.\n"
      "# Put it between the launcher and the program, with the launcher's own binding off.\n"
      "rank={}\n{}"
      "case $rank in\n",
      plan_summary(plan, first_numbers(length(plan.seats))), first_set(&catalog::Launcher::local_rank),
      mask_guard(plan));
  for (int rank = 0; rank < length(plan.seats); ++rank) text += wrapper_case(plan, rank);
  return text +
         sformat(
             "  *)\n"
             "    echo \"$0: no seat for local rank '$rank'; start {} on each node through a launcher\" >&2\n"
             "    exit 125 ;;\n"
             "esac\n",
             counted(plan.seats.size(), "rank"));
}

}  // namespace

std::string emit(Plan& plan, Emission form, int nodes, bool warn_of_sharing) {
  const Ints loads = placement::ranks_per_gpu(plan);
  if (warn_of_sharing && std::any_of(loads.begin(), loads.end(), [](int load) { return load > 1; })) {
    plan.remarks.warnings.push_back(
        {"emit-no-mps", "ranks share a GPU, and this starts no MPS", "start it yourself, or pass --mps off"});
  }
  if (form == Emission::kShell) return wrapper(plan);
  if (plan.node.cores.empty())
    throw Error("the topology lists no cores to bind to", "use --emit shell, or a whole file");
  if (form == Emission::kSlurm) return slurm_flags(plan);
  if (has_gpus(plan)) {
    plan.remarks.warnings.push_back({"emit-cores-only",
                                     "this binds cores only, since the launcher cannot choose GPUs",
                                     "--emit shell does both"});
  }
  if (form == Emission::kOpenMpi) return rank_file(plan, nodes);
  return form == Emission::kMpich ? mpich_flags(plan) : pals_flags(plan);
}

}  // namespace gpuseat::report
