// What programs find in their seats. The node has GPUs 0 and 1 near cores 0-3, and 2 and 3 near 4-7.
#include <gmock/gmock.h>

#include "placement/seat_environment.h"
#include "placement/seat_variables.h"
#include "programs/escapes.h"
#include "programs/variables.h"
#include "support/scene.h"

namespace gpuseat::test {
namespace {

using testing::HasSubstr;

std::string under_mpirun(int rank, int size) {
  return sformat("OMPI_COMM_WORLD_LOCAL_RANK={} OMPI_COMM_WORLD_LOCAL_SIZE={} ", rank, size);
}

std::string found(const Scene& scene, const char* name) {
  return scene.program_environment().find(name).value_or("unset");
}

/// Rank 0 of 2 has 4 cores and, with these flags, one GPU.
Scene shell_line_in_half(const std::string& line) {
  return {.env = under_mpirun(0, 2), .flags = "gpus-per-rank=1", .command = {"sh", "-c", line}};
}

Scene python(const std::string& script, int rank, int size) {
  return {.env = under_mpirun(rank, size), .command = {"python3", "-c", script}};
}

TEST(Threads, TheVariableNeverContradictsAProgramsFlags) {
  for (const auto& [line, threads] : std::initializer_list<std::pair<const char*, const char*>>{
           {"./app -ntomp 3", "4"},
           {"gmx grompp -f md.mdp", "4"},
           {"gmx mdrun -ntmpi 1", "4"},
           {"gmx_mpi mdrun -deffnm md", "4"},
           {"gmx mdrun -ntmpi 2", "2"},
           {"gmx mdrun -ntmpi 8", "1"},
           {"gmx mdrun -ntmpi 1 -ntomp $OMP_NUM_THREADS", "4"},
           {"gmx mdrun -ntmpi 1 -ntomp \"${OMP_NUM_THREADS}\"", "4"},
           {"gmx mdrun -ntmpi 1 -deffnm $NAME > $LOG", "4"},
           {"gmx mdrun -ntmpi 1 # -ntomp 3", "4"},
           {"gmx mdrun -ntmpi 1 -ntomp 3", "unset"},
           {"/opt/bin/gmx_mpi mdrun -ntomp 3", "unset"},
           {"gmx mdrun -nt 3", "unset"},
           {"gmx mdrun -ntmpi $RANKS", "unset"},
           {"gmx mdrun $FLAGS", "unset"},
           {"gmx mdrun -pme cpu", "unset"},
           {"gmx mdrun -deffnm em", "unset"},
           {"$GMX mdrun -deffnm em", "unset"},
           {"gmx mdrun -pme gpu", "4"},
           {"gmx mdrun -deffnm em && gmx mdrun -pme gpu", "unset"},
           {"gmx mdrun -deffnm em; gmx mdrun -ntmpi 1", "unset"},
           {"python train.py --backend deepspeed", "4"},
           {"conda run -n deepspeed python train.py", "4"},
           {"./app mpirun > deepspeed", "4"},
           {"timeout 1h conda run -n ml deepspeed train.py", "unset"},
           {"cd a && $GMX mdrun \\\r\n -ntomp 3 >log 2>&1", "unset"},
           {"torchrun --nproc-per-node 4 train.py", "unset"},
           {"python -m torch.distributed.run train.py", "unset"},
           {"accelerate launch train.py", "unset"},
           {"mpirun -n 4 ./app", "unset"},
       }) {
    EXPECT_EQ(found(shell_line_in_half(line), "OMP_NUM_THREADS"), threads) << line;
  }
}

TEST(Threads, GromacsWithTheWholeNodeChoosesAsItWouldAlone) {
  const Scene scene{.command = {"gmx", "mdrun"}};
  EXPECT_EQ(found(scene, "OMP_NUM_THREADS"), "unset");
  EXPECT_EQ(scene.warnings(), "");
}

TEST(Threads, WhatGromacsMayDoInAPartOfTheNodeIsSaidFirst) {
  EXPECT_THAT(shell_line_in_half("gmx mdrun").warnings(), HasSubstr("add -ntmpi 1"));
  EXPECT_THAT((Scene{.env = under_mpirun(0, 2), .command = {"gmx", "mdrun"}}.warnings()),
              HasSubstr("add -nt 4"));
  EXPECT_THAT(shell_line_in_half("gmx mdrun -ntmpi 1 -pin on").warnings(), HasSubstr("leave out -pin on"));
  for (const char* line : {"gmx mdrun -ntmpi 1", "gmx mdrun -pme gpu", "gmx mdrun -nt 4 -pin inherit"})
    EXPECT_EQ(shell_line_in_half(line).warnings(), "") << line;
}

TEST(Threads, OnlyTheUsersOwnValueReachesAProgramWithFlags) {
  Scene scene{.env = "PBS_JOBID=1 NCPUS=8 OMP_NUM_THREADS=8", .command = words("gmx mdrun -ntomp 2")};
  EXPECT_EQ(found(scene, "OMP_NUM_THREADS"), "unset");
  scene.env = "GPUSEAT_SEAT_THREADS=8 OMP_NUM_THREADS=8";
  EXPECT_EQ(found(scene, "OMP_NUM_THREADS"), "unset");
  scene.env = "OMP_NUM_THREADS=2";
  EXPECT_EQ(found(scene, "OMP_NUM_THREADS"), "2");
}

TEST(Threads, TorchrunsOneThreadStandsUnlessTheSeatsAreAskedFor) {
  Scene scene{.env = "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 OMP_NUM_THREADS=1"};
  EXPECT_EQ(found(scene, "OMP_NUM_THREADS"), "1");
  scene.flags = "env=OMP_NUM_THREADS={cores}";
  EXPECT_EQ(found(scene, "OMP_NUM_THREADS"), "4");
}

TEST(Devices, JaxOpensItsSeatsGpuWhateverTheMaskShows) {
  for (const char* flags : {"", "visible=all", "visible=keep", "map-gpu=3,1,2,0", "mps=on visible=all"}) {
    for (const int size : {2, 4, 8}) {
      for (int rank = 0; rank < size; ++rank) {
        const Scene scene{.env = under_mpirun(rank, size), .flags = flags};
        const Environment env = scene.program_environment();
        const Strings mask = split(env.find("CUDA_VISIBLE_DEVICES").value_or("0,1,2,3"), ',');
        const std::string& opened =
            mask.at(to_int(split(env.get("JAX_LOCAL_DEVICE_IDS"), ',').at(0)).value());
        const int own = scene.plan().seats[rank].gpus.front();
        EXPECT_THAT(opened, testing::AnyOf(std::to_string(own), gpu_uuid(own))) << flags << rank << size;
      }
    }
  }
}

TEST(Devices, AScriptsWordsDrawAWarningAndNeverWidenAMask) {
  for (const char* script :
       {"import lightning as L\nL.Trainer(devices=4)", "import lightning as L\nL.Trainer(devices=16)",
        "from pytorch_lightning import Trainer", "import ignite.distributed as idist", "import os, deepspeed",
        "import torch\ntorch.cuda.set_device(int(os.environ['SLURM_LOCALID']))"}) {
    EXPECT_EQ(python(script, 1, 4).mask(), "1") << script;
    EXPECT_THAT(python(script, 1, 4).warnings(), HasSubstr("--visible keep")) << script;
  }
  for (const char* script :
       {"import torch", "import lightning as L\nL.Trainer(\n  devices=1\n)", "# import deepspeed",
        "\"\"\"\nimport deepspeed\n\"\"\"", "import torch\ntorch.cuda.set_device(0)  # not SLURM_LOCALID",
        "import torch\ntorch.manual_seed(int(os.environ['SLURM_LOCALID']))"}) {
    EXPECT_EQ(python(script, 1, 4).mask(), "1") << script;
    EXPECT_EQ(python(script, 1, 4).warnings(), "") << script;
  }
}

TEST(Devices, OnlyAnExecutableAndItsOwnFlagsWidenAMask) {
  const auto mask = [](const char* line) {
    return found({.env = under_mpirun(1, 4), .command = {"bash", "-lc", line}}, "CUDA_VISIBLE_DEVICES");
  };
  for (const char* line :
       {"./app --like pmemd.cuda.MPI", "lmp -var g 4 -k on g 1", "lmp -k on g $N",
        "echo 'then; lmp -k on g 4'", "./app # gmx_mpi mdrun -gpu_id 01", "./app lmp -k on g 4"})
    EXPECT_EQ(mask(line), "1") << line;
  for (const char* line : {"cd a && A=1 nice -n 5 pmemd.cuda.MPI", "lmp -k on t 2 g 4 2>&1", "lmp -pk gpu 4",
                           "apptainer exec -B /data lmp.sif lmp -k on g 4", "gmx_mpi mdrun -gpu_id 01"})
    EXPECT_EQ(mask(line), "unset") << line;
}

TEST(Devices, RelionsWorkersSitAtTheCardsThatTheyNumber) {
  for (int rank = 0; rank < 5; ++rank) {
    const Scene scene{.env = under_mpirun(rank, 5) + "OMPI_COMM_WORLD_SIZE=5",
                      .command = {"relion_refine_mpi", "--gpu", ""}};
    EXPECT_EQ(found(scene, "CUDA_VISIBLE_DEVICES"), "unset");
    EXPECT_EQ(scene.plan().seats[rank].gpus, rank == 0 ? Ints() : Ints{rank - 1});
  }
}

TEST(Devices, DeepSpeedGetsNumbersUnderMps) {
  EXPECT_EQ((Scene{.flags = "gpus=2,3 mps=on", .command = words("deepspeed train.py")}.mask()), "0,1");
}

TEST(Threads, GromacsGetsNoMoreThanItIsBuiltFor) {
  const Scene scene{.node = make_node({.cores_per_numa = 72}), .command = words("gmx_mpi mdrun")};
  EXPECT_EQ(found(scene, "OMP_NUM_THREADS"), "64");
}

bool is_refused_for_any_seat(const Strings& command) {
  const std::vector<std::string_view> views(command.begin(), command.end());
  return programs::leaves_seat(views).has_value();
}

TEST(Escapes, WhatWouldLeaveItsSeatIsRefused) {
  for (const char* line :
       {"deepspeed --num_gpus 2 train.py", "deepspeed --num_g=2 train.py", "ds -i localhost:0,1 train.py",
        "timeout 9 python -m deepspeed.launcher.runner --exclude localhost:3 train.py",
        "accelerate launch --gpu_ids 0,1 train.py", "env CUDA_VISIBLE_DEVICES=1 ./app",
        "env -u CUDA_VISIBLE_DEVICES ./app", "env -i ./app", "mpirun -x CUDA_VISIBLE_DEVICES=0 ./app",
        "apptainer exec --env=CUDA_VISIBLE_DEVICES=0 a.sif ./app", "docker run --gpus all image"}) {
    for (const Strings& command : {words(line), Strings{"sh", "-c", sformat("cd a && {} > log", line)}}) {
      EXPECT_THAT((Scene{.flags = "gpus=2,3", .command = command}.error()), HasSubstr("seat on GPU 2,3"))
          << line;
      EXPECT_EQ(Scene{.command = command}.error(), "no error") << "its seat is the node: " << line;
      EXPECT_TRUE(is_refused_for_any_seat(command)) << line;
    }
  }
  EXPECT_TRUE(is_refused_for_any_seat({"bash", "-c", "'export CUDA_VISIBLE_DEVICES=\"0\"; ./app'"}));
  EXPECT_THAT((Scene{.flags = "ranks=4 env=CUDA_VISIBLE_DEVICES=0"}.error()), HasSubstr("leave its seat"));
}

TEST(Escapes, WhatStaysInItsSeatIsNot) {
  for (const char* line :
       {"deepspeed train.py --num_gpus 2 -i input", "deepspeed --no_local_rank train.py -e 3",
        "deepspeed --include localhost:$CUDA_VISIBLE_DEVICES train.py",
        "accelerate launch --gpu_ids all train.py", "env CUDA_VISIBLE_DEVICES= ./app",
        "echo CUDA_VISIBLE_DEVICES=0", "printenv CUDA_VISIBLE_DEVICES", "env HIP_VISIBLE_DEVICES=0 ./app",
        "docker run --gpus device=$GPUSEAT_SEAT_UUIDS image"}) {
    EXPECT_EQ((Scene{.flags = "gpus=2,3", .command = words(line)}.error()), "no error") << line;
    EXPECT_FALSE(is_refused_for_any_seat(words(line))) << line;
  }
  EXPECT_EQ((Scene{.flags = "gpus=0,1", .command = words("deepspeed --num_gpus 2 a.py")}.error()),
            "no error");
  const Strings third = words("env CUDA_VISIBLE_DEVICES=2 ./app");
  EXPECT_EQ((Scene{.flags = "gpus=2", .command = third}.error()), "no error");
  EXPECT_THAT((Scene{.flags = "gpus=2 mps=on", .command = third}.error()), HasSubstr("leave its seat"));
}

TEST(Devices, AProgramThatIsNamedAsOpeningDeviceNumberLocalRankIsSeatedThere) {
  const Scene scene{make_node({.gpu_homes = {1, 1, 0, 0}}), under_mpirun(1, 4), "program=pytorch"};
  EXPECT_EQ(scene.seats(), "1:6-7");
  EXPECT_EQ((Scene{.env = under_mpirun(1, 4), .flags = "program=Lightning"}.mask()), "");
  EXPECT_EQ((Scene{.env = under_mpirun(1, 4), .flags = "program=lightning map-gpu=3,2,1,0"}.mask()),
            "3,2,1,0");
}

TEST(Devices, ALocalRankThatAScriptExportedOpensTheSeatsGpuAndAStaleOneDoesNoHarm) {
  for (const bool stale : {false, true}) {
    for (int rank = 0; rank < 4; ++rank) {
      const int exported = stale ? 0 : rank;
      const Scene scene{make_node({.gpu_homes = {1, 1, 0, 0}}),
                        under_mpirun(rank, 4) + sformat("LOCAL_RANK={}", exported)};
      const int own = (rank + 2) % 4;
      EXPECT_EQ(scene.seats(), sformat("{}:{}-{}", own, 2 * rank, 2 * rank + 1));
      EXPECT_EQ(split(scene.mask(), ',').at(exported), std::to_string(own));
    }
  }
}

TEST(Devices, AMaskOfTheUsersNeverMeetsADaemonThatCountsOtherwise) {
  const auto daemons = [](const char* env, const std::string& flags) {
    return Scene{.env = env, .flags = "ranks=8 " + flags}.plan().daemons.size();
  };
  EXPECT_EQ(daemons("CUDA_VISIBLE_DEVICES=2,3", "keep-env=CUDA_VISIBLE_DEVICES"), 0U);
  EXPECT_EQ(daemons("CUDA_VISIBLE_DEVICES=0,1", "keep-env=CUDA_VISIBLE_DEVICES"), 1U);
  EXPECT_EQ(daemons("", "env=CUDA_VISIBLE_DEVICES={gpu}"), 0U);
  EXPECT_EQ(daemons("", "env=CUDA_VISIBLE_DEVICES={uuids}"), 4U);
  EXPECT_THAT((Scene{.flags = "ranks=8 env=CUDA_VISIBLE_DEVICES={gpu}"}.warnings()), HasSubstr("time-slice"));
}

TEST(Devices, AProgramThatCountsTheNodesGpusSeesThemAll) {
  const auto seen = [](const char* line) {
    return found({.env = under_mpirun(5, 8), .flags = "mps=off", .command = words(line)},
                 "CUDA_VISIBLE_DEVICES");
  };
  EXPECT_EQ(seen("lmp -k on g 4 -sf kk"), "unset");
  EXPECT_EQ(seen("gmx_mpi mdrun -gputasks 00112233"), "unset");
  EXPECT_EQ(seen("lmp -k on g 1 -sf kk"), "2");
}

TEST(Devices, KokkosIsToldWhereTheMaskShowsOthers) {
  EXPECT_EQ(found({.env = under_mpirun(2, 4), .flags = "visible=all"}, "KOKKOS_DEVICE_ID"), "0");
  EXPECT_EQ(found({.env = under_mpirun(2, 4)}, "KOKKOS_DEVICE_ID"), "unset");
  EXPECT_EQ(found({.env = under_mpirun(2, 4) + "KOKKOS_MAP_DEVICE_ID_BY=random", .flags = "visible=all"},
                  "KOKKOS_DEVICE_ID"),
            "unset");
}

TEST(Devices, TheInnermostOfNestedLaunchersCounts) {
  const std::string step =
      "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_STEP_TASKS_PER_NODE=1(x2) ";
  for (const char* inner :
       {"LOCAL_RANK=2 LOCAL_WORLD_SIZE=4 RANK=6", "LOCAL_RANK=2 LOCAL_SIZE=4 CROSS_SIZE=2 RANK=6"}) {
    const Scene scene{.env = step + inner, .ancestors = {{{}, "python3", variables(step), cpus("0-7")}}};
    EXPECT_EQ(scene.seats(), "2:4-5") << inner;
    EXPECT_EQ(found(scene, "CUDA_VISIBLE_DEVICES"), "unset") << inner;
  }
}

TEST(Memory, FrameworksGrowOnASharedGpuUnlessTheUserChose) {
  const auto settings = [](const Scene& scene) {
    return found(scene, "XLA_PYTHON_CLIENT_PREALLOCATE") + " " + found(scene, "TF_FORCE_GPU_ALLOW_GROWTH");
  };
  EXPECT_EQ(settings({.env = under_mpirun(0, 4)}), "unset unset");
  EXPECT_EQ(settings({.env = under_mpirun(0, 8)}), "false true");
  EXPECT_EQ(settings({.env = under_mpirun(0, 8), .flags = "mps=off"}), "false true");
  EXPECT_EQ(settings({.flags = "mps=on"}), "false true");
  EXPECT_EQ(
      settings({.env = under_mpirun(0, 8) + "XLA_CLIENT_MEM_FRACTION=.2 TF_FORCE_GPU_ALLOW_GROWTH=false"}),
      "unset false");
}

TEST(Variables, AnInnerSeatReplacesTheOuterSeatsButNotTheUsers) {
  const Environment outer = Scene{.flags = "ranks=8 mps=off"}.program_environment();
  Environment changed = outer;
  changed.set("XLA_PYTHON_CLIENT_PREALLOCATE", "true");
  for (Environment env : {outer, changed}) {
    const bool users = env.get("XLA_PYTHON_CLIENT_PREALLOCATE") == "true";
    env.apply(placement::seat_environment(Scene{}.plan_in(env), 0, env));
    EXPECT_EQ(env.has("XLA_PYTHON_CLIENT_PREALLOCATE"), users);
    EXPECT_FALSE(env.has("JAX_LOCAL_DEVICE_IDS"));
  }
}

TEST(Variables, TheyAreAddedAndKept) {
  const Scene added{.env = under_mpirun(2, 4), .flags = "env=A={rank}/{ranks}:{gpu}:{cpus}:{numa}:{uuids}"};
  EXPECT_EQ(found(added, "A"), "2/4:2:4-5:1:" + gpu_uuid(2));
  EXPECT_EQ(found({.flags = "env=A={nic}"}, "A"), "unset");
  EXPECT_EQ(found({.flags = "keep-env=OMP_NUM_THREADS"}, "OMP_NUM_THREADS"), "unset");
  const Scene kept{.env = under_mpirun(1, 4) + "CUDA_VISIBLE_DEVICES=3,2,1,0",
                   .flags = "keep-env=CUDA_VISIBLE_DEVICES"};
  EXPECT_EQ(kept.mask(), "3,2,1,0");
  EXPECT_EQ(kept.plan().seats[1].gpus, Ints{2});
  EXPECT_THAT((Scene{.flags = "env=A"}.error()), HasSubstr("NAME=VALUE"));
  EXPECT_THAT((Scene{.flags = "program=emacs"}.error()), HasSubstr("gromacs"));
}

TEST(Variables, EachThatASeatSetsHasARow) {
  for (const Vendor vendor : {Vendor::kNvidia, Vendor::kAmd, Vendor::kIntel}) {
    Scene scene{
        .node = make_node({.vendor = vendor}),
        .env = "OMP_PROC_BIND=true",
        .flags = vendor == Vendor::kNvidia ? "ranks=8 share=50 mem-limit=1G connections=2" : "ranks=8"};
    for (const auto& change : placement::seat_environment(scene.plan(), 0, variables(scene.env))) {
      EXPECT_THAT(programs::variables(),
                  testing::Contains(testing::Field(&programs::Variable::name, change.first)));
    }
  }
}

TEST(Variables, MvapichDoesNotBindARankAgain) {
  const std::string task =
      "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_STEP_TASKS_PER_NODE=2 ";
  EXPECT_EQ(found({.env = task + "LOADEDMODULES=gcc:MVAPICH2/2.3"}, "MV2_ENABLE_AFFINITY"), "0");
  EXPECT_EQ(found({.env = task + "LOADEDMODULES=gcc:openmpi"}, "MV2_ENABLE_AFFINITY"), "unset");
  EXPECT_EQ(found({.env = task + "LOADEDMODULES=mvapich MV2_ENABLE_AFFINITY=1"}, "MV2_ENABLE_AFFINITY"), "1");
}

TEST(Amd, RayGetsHipsMaskAndNoOther) {
  const Scene scene{.node = make_node({.vendor = Vendor::kAmd}),
                    .env = "ROCR_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=1",
                    .command = words("ray start --head")};
  EXPECT_EQ(found(scene, "HIP_VISIBLE_DEVICES"), "3");
  EXPECT_EQ(found(scene, "ROCR_VISIBLE_DEVICES"), "unset");
  EXPECT_EQ(found(scene, "CUDA_VISIBLE_DEVICES"), "unset");
}

TEST(CoupledCodes, RanksWithoutAGpuLeaveNoCardIdleAndShareNoCore) {
  EXPECT_EQ((Scene{.flags = "ranks=4 map-gpu=auto*2,none*2"}.seats()), "0,1:0-1 2,3:6-7 :2-3 :4-5");
  IdSet taken;
  Ints gpus;
  for (int rank = 0; rank < 8; ++rank) {
    const Scene scene{.env = under_mpirun(rank, 8) + "OMPI_NUM_APP_CTX=2", .flags = "map-gpu=none*4,auto*4"};
    const Seat seat = scene.plan().seats[rank];
    EXPECT_FALSE(taken.intersects(seat.cpus));
    taken |= seat.cpus;
    append(gpus, seat.gpus);
    EXPECT_EQ(found(scene, "CUDA_VISIBLE_DEVICES").empty(), rank < 4);
    EXPECT_EQ(seat.near_cores, 1);
    EXPECT_EQ(scene.warnings(), "");
  }
  EXPECT_EQ(gpus, (Ints{0, 1, 2, 3}));
  EXPECT_THAT(
      (Scene{.env = under_mpirun(5, 8) + "OMPI_NUM_APP_CTX=2", .flags = "gpus-per-rank=0"}.warnings()),
      HasSubstr("the same --map-gpu"));
}

}  // namespace
}  // namespace gpuseat::test
