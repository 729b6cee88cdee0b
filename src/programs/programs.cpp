#include "programs/programs.h"

#include <array>

#include "base/lists.h"
#include "catalog/launchers.h"

namespace gpuseat::programs {
namespace {

constexpr std::string_view kMdrun = "mdrun mdrun_mpi mdrun_d mdrun_mpi_d";
constexpr std::string_view kTorchrun = "torchrun torch.distributed.run torch.distributed.launch";
constexpr std::string_view kLocalRanks =
    "SLURM_LOCALID OMPI_COMM_WORLD_LOCAL_RANK MPI_LOCALRANKID PALS_LOCAL_RANKID";

// The first row of a name is what --program means by it.
// clang-format off
constexpr auto kPrograms = std::to_array<ProgramRow>({
    // mdrun stops if OMP_NUM_THREADS differs from -ntomp, or does not divide -nt.
    {"GROMACS", kOwnThreads, kMdrun, "-ntomp -nt $"},
    {"GROMACS", kReadsOurThreads, kMdrun, "$OMP_NUM_THREADS*"},
    {"GROMACS", kThreadRanks, "gmx gmx_* $*", "mdrun", "gmx_mpi* *_mpi *_mpi_d"},
    {"GROMACS", kPmeOnGpu, kMdrun, "-pme+gpu"},
    {"GROMACS", kThreadLimit | kCountsAnywhere, kMdrun},
    {"GROMACS", kPinsItself, kMdrun, "-pin+on"},
    {"GROMACS", kPicksInTurn, kMdrun, "-gpu_id -gputasks"},
    {"LAMMPS", kPicksInTurn, "lmp lmp_*", "-k*+g+>1 -k*+gpus+>1 -pk+gpu+>1 -package+gpu+>1"},
    {"LAMMPS", kPicksInTurn | kGuess, "lmp lmp_*", "-k*+g+$* -k*+gpus+$* -pk+gpu+$* -package+gpu+$*"},
    {"Amber", kPicksByRank, "pmemd.cuda.MPI pmemd.cuda_SPFP.MPI pmemd.cuda_DPFP.MPI"},
    {"PETSc", kPicksInTurn, "*", "-device_select -device_select_*"},
    // Its workers tell cards apart by number, and divide a card's memory among those that have the same.
    {"RELION", kPicksInTurn | kIdleLeader, "relion_refine_mpi", "--gpu"},
    {"RELION", kPicksInTurn, "relion_autopick_mpi relion_run_motioncorr_mpi relion_run_ctffind_mpi", "--gpu"},
    {.name = "Lightning", .traits = kPicksByRank | kOwnThreadsAlone, .imports = "lightning pytorch_lightning",
     .mentions = "Trainer Fabric LightningCLI trainer", .unless = "devices=1"},
    {.name = "Ignite", .traits = kPicksByRank, .imports = "ignite", .mentions = "ignite.distributed idist"},
    {.name = "DeepSpeed", .traits = kPicksByRank, .imports = "deepspeed"},
    {.name = "PyTorch", .traits = kPicksByRank, .imports = "torch", .mentions = kLocalRanks,
     .also = "set_device device_ids cuda:{ device(", .unless = "device_count"},
    {.name = "Ray", .traits = kRefusesRocrMask | kOwnThreads, .imports = "ray"},
    {"Ray", kRefusesRocrMask | kOwnThreads, "ray", "start job"},
    {.name = "OpenMM", .traits = kOwnContext, .imports = "openmm simtk openmmtools"},
    {"profiler", kProfiles | kCountsAnywhere, "ncu nsys nvprof nv-nsight-cu-cli compute-sanitizer cuda-gdb"},
    {"container", kContainer | kCountsAnywhere,
     "*apptainer *singularity *.sif *.simg docker podman podman-hpc enroot shifter ch-run sarus"},
    // Each of their workers would take all of the seat's threads.
    {"torchrun", kOwnThreads | kStartsWorkers | kTakesPort | kCountsAnywhere, kTorchrun},
    {"torchrun", kTakesEndpoint | kRunsScript, kTorchrun, "--rdzv_backend+c10d --rdzv-backend+c10d"},
    {"torchrun", kSpansNodes | kRunsScript, kTorchrun, "--nn*+!1"},
    {"torchrun", kHiddenFlags | kRunsScript, kTorchrun, "$"},
    {"Accelerate", kOwnThreads | kStartsWorkers, "accelerate", "launch"},
    {"Accelerate", kOwnThreads | kStartsWorkers, "accelerate-launch accelerate.commands.launch"},
    {"DeepSpeed", kOwnThreads | kStartsWorkers | kRefusesUuids, "deepspeed deepspeed.launcher.runner"},
    {"gpuseat", kSeatsRanks, "gpuseat", "run batch"},
});
// clang-format on

std::vector<ProgramRow> with_launchers() {
  std::vector<ProgramRow> rows(kPrograms.begin(), kPrograms.end());
  for (const catalog::Launcher& launcher : catalog::launchers()) {
    if (launcher.commands.empty()) continue;
    ProgramRow row{launcher.commands.substr(0, launcher.commands.find(' ')), kOwnThreads | kStartsRanks,
                   launcher.commands, launcher.subcommand};
    rows.push_back(row);
    // With such a flag, it counts even behind a program that is not known.
    row.flags = launcher.count_flags;
    if (!row.flags.empty()) rows.push_back(row);
  }
  return rows;
}

}  // namespace

std::span<const ProgramRow> table() {
  static const std::vector<ProgramRow> rows = with_launchers();
  return rows;
}

Strings names() {
  Strings all;
  for (const ProgramRow& program : table()) {
    if (program.name == "mpirun" || (program.traits & (kStartsRanks | kSeatsRanks)) == 0)
      intern(all, lower(program.name));
  }
  all.emplace_back("other");
  return all;
}

std::string_view Requirements::who(unsigned trait) const {
  const auto found =
      std::ranges::find_if(rows, [&](const ProgramRow* row) { return (row->traits & trait) != 0; });
  return found == rows.end() ? "the program" : (*found)->name;
}

}  // namespace gpuseat::programs
