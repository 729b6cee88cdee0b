#include "doctor/capture.h"

#include "topology/discovery.h"

namespace gpuseat::doctor {
namespace {

constexpr std::string_view kVariables =
    "CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_DEVICE_MAX_CONNECTIONS CUDA_MPS_ACTIVE_THREAD_PERCENTAGE "
    "CUDA_MPS_PIPE_DIRECTORY CUDA_MPS_PINNED_DEVICE_MEM_LIMIT NVIDIA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES "
    "HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK ZE_FLAT_DEVICE_HIERARCHY UCX_NET_DEVICES "
    "OMP_NUM_THREADS "
    "OMP_PLACES OMP_PROC_BIND GPUSEAT_SEAT_INDEX GPUSEAT_SEAT_COUNT GPUSEAT_SEAT_GPUS GPUSEAT_SEAT_CPUS "
    "SLURM_JOB_ID "
    "SLURM_STEP_ID SLURM_NODEID SLURM_NTASKS SLURM_JOB_NUM_NODES SLURM_TASKS_PER_NODE "
    "SLURM_STEP_TASKS_PER_NODE "
    "SLURM_CPUS_ON_NODE SLURM_CPUS_PER_TASK SLURM_JOB_CPUS_PER_NODE SLURM_CPU_BIND SLURM_CPU_BIND_TYPE "
    "SLURM_CPU_BIND_LIST SLURM_DISTRIBUTION SLURM_EXACT SLURM_JOB_GPUS SLURM_STEP_GPUS SLURM_GPUS_ON_NODE "
    "SLURM_GPUS_PER_TASK SLURM_GPU_BIND SLURM_TRES_PER_TASK SLURMD_TRES_BIND PBS_ENVIRONMENT PBS_VNODENUM "
    "NCPUS "
    "LSB_JOBID LSB_BIND_CPU_LIST FLUX_JOB_NNODES";

Strings captured_variables() {
  Strings names = words(kVariables);
  for (const config::OptionSpec& option : config::seat_options())
    names.push_back(config::variable_name(option.name));
  // Not a launcher's id for the launch, which can serve as a key.
  for (const rank::Launcher& launcher : rank::launchers()) {
    for (const std::string_view list :
         {launcher.sign, launcher.local_size, launcher.bound_signs, launcher.world}) {
      for (const std::string& name : words(list)) intern(names, name);
    }
  }
  return names;
}

}  // namespace

std::string capture(const Facts& facts, const Findings& findings, const std::string& version) {
  const launch::Situation& here = facts.here;
  topology::Notes notes{
      {"gpuseat", version},
      {"gpuseat.driver", sformat("{}, CUDA {}", here.node.driver_version, here.node.cuda_version)},
      {"gpuseat.affinity", here.around.affinity.value_or(IdSet()).list()},
      {"gpuseat.cpuset", here.around.cpuset.value_or(IdSet()).list()}};
  for (const Gpu& gpu : here.node.gpus) {
    notes.emplace_back(
        "gpuseat.gpu",
        sformat("{} {} {} {}, {} SMs, {}{}", gpu.label(), gpu.at.pci, gpu.uuid, gpu.model,
                gpu.multiprocessors,
                std::array{"shared", "exclusive", "prohibited"}.at(static_cast<std::size_t>(gpu.mode)),
                gpu.usable ? "" : ", not offered"));
  }
  for (const Finding& finding : findings) notes.emplace_back("gpuseat.finding", finding.id);
  for (const std::string& name : captured_variables()) {
    if (const auto value = here.around.env.find(name))
      notes.emplace_back("gpuseat.variable", name + "=" + *value);
  }
  return topology::describe_as_xml({here.options.topology}, notes);
}

}  // namespace gpuseat::doctor
