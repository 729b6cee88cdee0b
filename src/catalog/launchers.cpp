#include "catalog/launchers.h"

#include <array>

#include "base/pattern.h"
#include "base/word_list.h"
#include "scheduler/backend.h"

namespace gpuseat::catalog {
namespace {

using scheduler::Job;
using scheduler::Scheduler;
using scheduler::Surroundings;

/// The place of the job's slot number `slot`, if tasks follow the scheduler's list of hosts.
LocalPlace place_of_slot(const Surroundings& around, const Job& job, std::optional<int> slot) {
  const Strings hosts = scheduler::backend(job.scheduler).slot_hosts(around);
  LocalPlace place;
  for (int i = 0; i < length(hosts); ++i) {
    if (!scheduler::same_host(hosts[i], around.host)) continue;
    if (slot == i) place.rank = place.size.value_or(0);
    place.size = place.size.value_or(0) + 1;
  }
  return place;
}

LocalPlace from_blaunch(const Surroundings& around, const Job& job) {
  return place_of_slot(around, job, std::max(around.env.number("LSF_PM_TASKID").value_or(0), 0) - 1);
}

/// Only TORQUE numbers the tasks; PBS_TASKNUM counts on through the whole job.
LocalPlace from_pbsdsh(const Surroundings& around, const Job& job) {
  return place_of_slot(around, job, around.env.number("PBS_VNODENUM"));
}

LocalPlace from_step_layout(const Surroundings& around, const Job& /*job*/) {
  return {{}, scheduler::backend(Scheduler::kSlurm).tasks_here(around)};
}

LocalPlace from_task_map(const Surroundings& around, const Job& /*job*/) {
  return {{}, scheduler::backend(Scheduler::kFlux).tasks_here(around)};
}

/// Scripts often export LOCAL_RANK from another launcher's variable.
bool is_torchrun(const Environment& env) {
  return env.has("LOCAL_WORLD_SIZE") || env.has("TORCHELASTIC_RUN_ID");
}
bool is_intel_mpi(const Environment& env) { return env.has("I_MPI_HYDRA_UUID") || env.has("I_MPI_PIN_INFO"); }
bool is_mpich(const Environment& env) { return !is_intel_mpi(env); }
bool is_deepspeed(const Environment& env) { return env.has("LOCAL_SIZE") && env.has("CROSS_SIZE"); }
/// A batch script looks like task 0.
bool is_srun(const Environment& env) {
  const Job job = scheduler::find_job(env);
  return job.scheduler == Scheduler::kSlurm && !job.step.empty();
}
/// The job script is task 1.
bool is_pbsdsh(const Environment& env) { return to_uint64(env.get("PBS_TASKNUM"), 16) > 1U; }
bool is_one_of_many(const Environment& env) {
  return env.number("PMI_SIZE") != 1 && env.number("OMPI_COMM_WORLD_SIZE") != 1;
}

using enum Launcher::Trait;

constexpr std::string_view kOfTorch =
    "MASTER_ADDR MASTER_PORT NODE_RANK GROUP_RANK GROUP_WORLD_SIZE ROLE_NAME ROLE_RANK ROLE_WORLD_SIZE "
    "CROSS_RANK CROSS_SIZE TORCHELASTIC_*";
constexpr std::string_view kOfOpenMpi =
    "OMPI_COMM_* OMPI_APP_* OMPI_NUM_* OMPI_FIRST_* OMPI_UNIVERSE_* OMPI_WORLD_* OMPI_FILE_* OMPI_ARGV "
    "OMPI_COMMAND OMPI_MCA_orte_* OMPI_MCA_ess* OMPI_MCA_pmix* OMPI_MCA_rmaps_* OMPI_MCA_hwloc_* "
    "OMPI_MCA_initial_wdir OMPI_MCA_num_procs PRTE_LAUNCHED";
constexpr std::string_view kOfHydra =
    "PMI_* MPI_LOCAL* HYDI_* HYDRA_USER_PROVIDED_BINDING I_MPI_HYDRA_UUID I_MPI_PIN_INFO I_MPI_PIN_MAPPING "
    "I_MPI_INFO_* MPIR_CVAR_CH3_INTERFACE_HOSTNAME";
constexpr std::string_view kOfMvapich = "PMI_* MV2_COMM_* MVP_COMM_* MPIRUN_* MPISPAWN_*";
// Open MPI takes a step's id for a sign that srun started it, and Lightning the number of tasks.
constexpr std::string_view kOfSrun =
    "SLURM_STEP* SLURM_NTASKS SLURM_NPROCS SLURM_GTIDS SLURM_TASK_PID SLURM_SRUN_COMM_* SLURM_CPU_BIND* "
    "SLURM_PMI* I_MPI_PMI*";
// Open MPI 4 takes the job's id for a sign that Flux started it.
constexpr std::string_view kOfFlux = "FLUX_TASK_* FLUX_PMI_* FLUX_JOB_ID I_MPI_PMI*";
constexpr std::string_view kHydraLine = "mpiexec -n {ranks} -ppn {ranks-per-node}";

// clang-format off
constexpr auto kLaunchers = std::to_array<Launcher>({
    {.name = "torchrun", .sign = "LOCAL_RANK", .local_rank = "LOCAL_RANK", .local_size = "LOCAL_WORLD_SIZE",
     .daemons = "torchrun pt_elastic",
     .world = "RANK WORLD_SIZE", .others = kOfTorch, .traits = kRanksPickGpu, .applies = is_torchrun},
    {.name = "DeepSpeed", .sign = "LOCAL_RANK", .local_rank = "LOCAL_RANK", .local_size = "LOCAL_SIZE",
     .daemons = "deepspeed", .world = "RANK WORLD_SIZE", .traits = kRanksPickGpu, .applies = is_deepspeed},
    {.name = "jsrun", .sign = "JSM_NAMESPACE_LOCAL_RANK", .local_rank = "JSM_NAMESPACE_LOCAL_RANK",
     .local_size = "JSM_NAMESPACE_LOCAL_SIZE", .launch_id = "PMIX_NAMESPACE", .daemons = "jsmd jsm",
     .unbind_flag = "jsrun --rs_per_host 1 --bind none",
     .world = "JSM_NAMESPACE_RANK JSM_NAMESPACE_SIZE", .others = "JSM_*", .traits = kResourceSets | kMayBindUnseen,
     .commands = "jsrun", .key = "jsrun",
     .line = "jsrun --nrs {nodes} --rs_per_host 1 --tasks_per_rs {ranks-per-node} --cpu_per_rs ALL_CPUS "
             "--gpu_per_rs ALL_GPUS --bind none"},
    {.name = "Open MPI", .sign = "OMPI_COMM_WORLD_LOCAL_RANK", .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE", .launch_id = "PMIX_NAMESPACE",
     .daemons = "orted prted orterun prterun mpirun.openmpi mpiexec.openmpi",
     .bound_signs = "OMPI_MCA_orte_bound_at_launch PRTE_LAUNCHED", .unbind_flag = "mpirun --bind-to none",
     .world = "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE", .programs = "OMPI_NUM_APP_CTX",
     .starter = "mpirun", .others = kOfOpenMpi,
     .in_seat = "OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_rmaps_base_oversubscribe=1 "
                "PRTE_MCA_hwloc_default_binding_policy=none",
     .in_seat_of_job = "OMPI_MCA_ras=^slurm,tm,lsf,gridengine OMPI_MCA_plm=^slurm,tm,lsf "
                       "PRTE_MCA_ras=^slurm,pbs,lsf,gridengine PRTE_MCA_plm=^slurm,tm,lsf",
     .through_rsh = "OMPI_MCA_orte_default_hostfile={hosts} OMPI_MCA_plm_rsh_agent={rsh} "
                    "OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_orte_leave_session_attached=1 "
                    "OMPI_MCA_orte_set_default_slots=1 PRTE_MCA_prte_set_default_slots=1 "
                    "PRTE_MCA_prte_default_hostfile={hosts} PRTE_MCA_plm_ssh_agent={rsh} "
                    "PRTE_MCA_plm_ssh_no_tree_spawn=1 PRTE_MCA_prte_leave_session_attached=1",
     .key = "openmpi", .line = "mpirun -n {ranks} --map-by ppr:{ranks-per-node}:node --bind-to none"},
    {.name = "MVAPICH", .sign = "MV2_COMM_WORLD_LOCAL_RANK", .local_rank = "MV2_COMM_WORLD_LOCAL_RANK",
     .local_size = "MV2_COMM_WORLD_LOCAL_SIZE", .daemons = "mpispawn", .unbind_flag = "MV2_ENABLE_AFFINITY=0",
     .world = "MV2_COMM_WORLD_RANK MV2_COMM_WORLD_SIZE", .others = kOfMvapich, .traits = kCopiesEnvironment,
     .key = "mvapich", .line = kHydraLine, .exports = "MV2_ENABLE_AFFINITY=0 MVP_ENABLE_AFFINITY=0"},
    {.name = "MVAPICH", .sign = "MVP_COMM_WORLD_LOCAL_RANK", .local_rank = "MVP_COMM_WORLD_LOCAL_RANK",
     .local_size = "MVP_COMM_WORLD_LOCAL_SIZE", .daemons = "mpispawn", .unbind_flag = "MVP_ENABLE_AFFINITY=0",
     .world = "MVP_COMM_WORLD_RANK MVP_COMM_WORLD_SIZE", .others = kOfMvapich, .traits = kCopiesEnvironment},
    {.name = "Intel MPI", .sign = "MPI_LOCALRANKID", .local_rank = "MPI_LOCALRANKID", .local_size = "MPI_LOCALNRANKS",
     .launch_id = "I_MPI_HYDRA_UUID", .daemons = "hydra_pmi_proxy", .bound_signs = "I_MPI_PIN_INFO",
     .unbind_flag = "I_MPI_PIN=off",
     .world = "PMI_RANK PMI_SIZE", .starter = "mpiexec", .traits = kCopiesEnvironment, .applies = is_intel_mpi,
     // It reads Slurm's list of nodes unless it has a file of hosts, and this file names just the one.
     // Its mpirun puts Grid Engine's file before any other, so that variable is taken away.
     .in_seat_of_job = "I_MPI_HYDRA_RMK=user I_MPI_HYDRA_BOOTSTRAP=fork "
                       "I_MPI_HYDRA_HOST_FILE=/proc/sys/kernel/hostname PE_HOSTFILE",
     .through_rsh = "I_MPI_HYDRA_HOST_FILE={hosts} I_MPI_HYDRA_BOOTSTRAP=rsh I_MPI_HYDRA_BOOTSTRAP_EXEC={rsh} "
                    "I_MPI_HYDRA_BRANCH_COUNT=0",
     .key = "intelmpi", .line = kHydraLine, .exports = "I_MPI_PIN=off"},
    {.name = "MPICH", .sign = "MPI_LOCALRANKID", .local_rank = "MPI_LOCALRANKID", .local_size = "MPI_LOCALNRANKS",
     .daemons = "hydra_pmi_proxy", .bound_signs = "HYDRA_USER_PROVIDED_BINDING",
     .unbind_flag = "mpiexec -bind-to none",
     .world = "PMI_RANK PMI_SIZE", .starter = "mpiexec", .others = kOfHydra, .traits = kCopiesEnvironment,
     .applies = is_mpich, .in_seat_of_job = "HYDRA_RMK=user HYDRA_LAUNCHER=fork",
     .through_rsh = "HYDRA_HOST_FILE={hosts} HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC={rsh}",
     .key = "mpich", .line = "mpiexec -n {ranks} -ppn {ranks-per-node} -bind-to none"},
    {.name = "Cray PALS", .sign = "PALS_LOCAL_RANKID", .local_rank = "PALS_LOCAL_RANKID",
     .local_size = "PALS_LOCAL_SIZE PMI_LOCAL_SIZE", .launch_id = "PALS_APID", .daemons = "palsd",
     .unbind_flag = "mpiexec --cpu-bind none",
     .world = "PALS_RANKID", .others = "PALS_* PMI_* ALPS_APP_*", .traits = kCopiesEnvironment | kMayBindUnseen,
     .key = "pals", .line = "mpiexec -n {ranks} --ppn {ranks-per-node} --cpu-bind none"},
    {.name = "Flux", .sign = "FLUX_TASK_LOCAL_ID", .local_rank = "FLUX_TASK_LOCAL_ID", .launch_id = "FLUX_JOB_ID",
     .daemons = "flux-shell", .unbind_flag = "flux run -o cpu-affinity=on",
     .world = "FLUX_TASK_RANK FLUX_JOB_SIZE", .starter = "flux run", .others = kOfFlux,
     .traits = kMayBindUnseen | kMayMaskTasks, .derive = from_task_map, .commands = "flux", .subcommand = "run",
     .key = "flux", .line = "flux run --nodes={nodes} --tasks-per-node={ranks-per-node} --exclusive"},
    {.name = "srun", .sign = "SLURM_LOCALID", .local_rank = "SLURM_LOCALID", .launch_id = "SLURM_STEP_ID",
     .daemons = "slurmstepd", .unbind_flag = "srun --cpu-bind=none",
     .world = "SLURM_PROCID SLURM_STEP_NUM_TASKS", .starter = "srun", .layout = "SLURM_STEP_TASKS_PER_NODE",
     .others = kOfSrun, .traits = kSchedulerTasks | kMayMaskTasks | kLeavesSeat, .applies = is_srun,
     .derive = from_step_layout, .commands = "srun",
     .valued_flags = "-n -N -c -G -p -A -J -o -e -w --mpi --gres --cpu-bind --gpu-bind --partition --account",
     .key = "srun", .line = "srun"},
    {.name = "Cray PMI", .sign = "PMI_LOCAL_RANK", .local_rank = "PMI_LOCAL_RANK", .local_size = "PMI_LOCAL_SIZE",
     .unbind_flag = "mpiexec --cpu-bind none", .others = "PMI_*", .traits = kCopiesEnvironment | kMayBindUnseen},
    {.name = "blaunch", .sign = "LSF_PM_TASKID", .daemons = "res", .unbind_flag = "bsub without affinity[]",
     .traits = kCopiesEnvironment | kMayBindUnseen, .derive = from_blaunch, .key = "blaunch", .line = "blaunch -no-shell"},
    {.name = "pbsdsh", .sign = "PBS_TASKNUM", .daemons = "pbs_mom", .others = "PBS_VNODENUM", .applies = is_pbsdsh,
     .derive = from_pbsdsh, .key = "pbsdsh", .line = "pbsdsh --"},
    // A global rank alone says that there is a launcher, and nothing about this node.
    {.name = "an unknown launcher", .sign = "OMPI_COMM_WORLD_RANK", .applies = is_one_of_many},
    {.name = "an unknown launcher", .sign = "PMI_RANK", .others = "PMI_*", .applies = is_one_of_many},
    {.name = "an unknown launcher", .sign = "PMIX_RANK", .others = "PMIX_*", .applies = is_one_of_many},
    {.name = "an unknown launcher", .sign = "PALS_RANKID"},
    {.name = "an unknown launcher", .sign = "FLUX_TASK_RANK"},
    {.name = "an unknown launcher", .sign = "JSM_NAMESPACE_RANK"},
    {.name = "an unknown launcher", .sign = "MV2_COMM_WORLD_RANK"},
    {.name = "an unknown launcher", .sign = "LOCAL_RANK", .local_rank = "LOCAL_RANK", .local_size = "LOCAL_SIZE",
     .traits = kRanksPickGpu},
    // Commands whose ranks see one of the above. Open MPI and Hydra both take these flags.
    {.name = "mpirun", .commands = "mpirun mpiexec mpirun.* mpiexec.*",
     .valued_flags = "-n -np -x -H -f *-host *-hosts *-hostfile *-bind-to *-map-by *-wdir",
     .count_flags = "-n -np --np", .bind_flags = "--bind-to -bind-to --cpu-set",
     .key = "mpirun", .line = "mpirun -n {ranks} --bind-to none"},
    {.name = "mpiexec", .key = "mpiexec", .line = "mpiexec -n {ranks} --bind-to none"},
    {.name = "aprun", .commands = "aprun"},
    {.name = "ibrun", .commands = "ibrun", .key = "ibrun", .line = "ibrun",
     .exports = "I_MPI_PIN=off MV2_ENABLE_AFFINITY=0 OMPI_MCA_hwloc_base_binding_policy=none"},
});
// clang-format on

}  // namespace

bool Launcher::shows_in(const Environment& env) const {
  return !sign.empty() && env.has(sign) && (applies == nullptr || applies(env));
}

std::span<const Launcher> launchers() { return kLaunchers; }

const Launcher* launcher_called(std::string_view word) {
  const std::string_view name = without_directory(word);
  const auto* found =
      std::ranges::find_if(kLaunchers, [&](const Launcher& one) { return is_listed(one.commands, name); });
  return found == kLaunchers.end() ? nullptr : found;
}

Strings launcher_line(std::string_view launcher, int ranks) {
  const std::string text = sformat("{}{}", launcher, contains(launcher, "{ranks}") ? "" : " -n {ranks}");
  return words(filled_in(text, {{"ranks", std::to_string(ranks)}}));
}

}  // namespace gpuseat::catalog
