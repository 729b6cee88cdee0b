#include "programs/programs.h"

#include <array>

#include "base/lists.h"

namespace gpuseat::programs {
namespace {

constexpr std::string_view kMdrun = "mdrun mdrun_mpi mdrun_d mdrun_mpi_d";
constexpr std::string_view kLocalRanks =
    "SLURM_LOCALID OMPI_COMM_WORLD_LOCAL_RANK MPI_LOCALRANKID PALS_LOCAL_RANKID";

// The first row of a name is what --program means by it.
// clang-format off
constexpr auto kPrograms = std::to_array<Program>({
    // mdrun stops if OMP_NUM_THREADS differs from -ntomp, or does not divide -nt.
    {"GROMACS", kOwnThreads, kMdrun, "-ntomp -nt $"},
    {"GROMACS", kReadsOurThreads, kMdrun, "$OMP_NUM_THREADS*"},
    {"GROMACS", kThreadRanks, "gmx gmx_d", "mdrun"},
    {"GROMACS", kPmeOnGpu, kMdrun, "-pme+gpu"},
    {"GROMACS", kPmeOnCpu, kMdrun, "-pme+cpu -nb+cpu"},
    {"GROMACS", kPinsItself, kMdrun, "-pin+on"},
    {"GROMACS", kPicksInTurn, kMdrun, "-gpu_id -gputasks"},
    {"LAMMPS", kPicksInTurn, "lmp lmp_*", "g+>1 gpus+>1 gpu+>1 g+$ gpus+$"},
    {"Amber", kPicksByRank, "pmemd.cuda.MPI pmemd.cuda_SPFP.MPI pmemd.cuda_DPFP.MPI"},
    {"PETSc", kPicksInTurn, "-device_select -device_select_*"},
    {.name = "Lightning", .traits = kPicksByRank | kOwnThreadsAlone, .imports = "lightning pytorch_lightning",
     .mentions = "Trainer Fabric LightningCLI trainer", .unless = "devices=1, devices=1)"},
    {.name = "Ignite", .traits = kPicksByRank, .imports = "ignite", .mentions = "ignite.distributed idist"},
    {.name = "DeepSpeed", .traits = kPicksByRank, .imports = "deepspeed"},
    {.name = "PyTorch", .traits = kPicksByRank, .imports = "torch", .mentions = kLocalRanks,
     .unless = "device_count"},
    {.name = "Ray", .traits = kRefusesRocrMask | kOwnThreads, .imports = "ray"},
    {"Ray", kRefusesRocrMask | kOwnThreads, "ray", "start job"},
    {.name = "OpenMM", .traits = kOwnContext, .imports = "openmm simtk openmmtools"},
    {"profiler", kProfiles, "ncu nsys nvprof nv-nsight-cu-cli compute-sanitizer cuda-gdb"},
    {"container", kContainer, "apptainer singularity docker podman podman-hpc enroot shifter ch-run sarus"},
    // Each of their workers would take all of the seat's threads.
    {"torchrun", kOwnThreads, "torchrun torch.distributed.run torch.distributed.launch"},
    {"Accelerate", kOwnThreads, "accelerate", "launch"},
    {"Accelerate", kOwnThreads, "accelerate-launch accelerate.commands.launch"},
    {"DeepSpeed", kOwnThreads, "deepspeed"},
    {"mpirun", kOwnThreads, "mpirun mpiexec mpirun.* mpiexec.*"},
});
// clang-format on

}  // namespace

std::span<const Program> table() { return kPrograms; }

Strings names() {
  Strings all;
  for (const Program& program : kPrograms) intern(all, lower(program.name));
  all.emplace_back("other");
  return all;
}

std::string_view Needs::who(unsigned trait) const {
  const auto found =
      std::ranges::find_if(rows, [&](const Program* row) { return (row->traits & trait) != 0; });
  return found == rows.end() ? "the program" : (*found)->name;
}

}  // namespace gpuseat::programs
