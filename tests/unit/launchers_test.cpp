// Who a rank is, and which cores it may widen to, under each launcher.
#include <gmock/gmock.h>

#include "support/scene.h"

namespace gpuseat::test {
namespace {

using testing::HasSubstr;

constexpr const char* kOpenMpi = " OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 ";
constexpr const char* kSlurmStep =
    " SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_LOCALID=0 SLURM_NODEID=0 SLURM_STEP_TASKS_PER_NODE=1(x2) ";

std::string place(const Scene& scene) {
  const Allocation allocation = scene.plan().allocation;
  return sformat("{} of {}", allocation.own_rank.value(), allocation.ranks);
}

rank::Ancestor parent(const std::string& name, const std::string& env, const std::string& affinity = "0-7") {
  return {{}, name, variables(env), cpus(affinity)};
}

TEST(Launcher, FieldCase1EachGivesTheLocalPlace) {
  for (const char* env : {
           "OMPI_COMM_WORLD_RANK=6 OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4",
           "PMI_RANK=6 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=4",
           "PMI_RANK=6 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=4 I_MPI_HYDRA_UUID=a",
           "MV2_COMM_WORLD_RANK=6 MV2_COMM_WORLD_LOCAL_RANK=2 MV2_COMM_WORLD_LOCAL_SIZE=4",
           "MVP_COMM_WORLD_LOCAL_RANK=2 MVP_COMM_WORLD_LOCAL_SIZE=4",
           "PALS_RANKID=6 PALS_LOCAL_RANKID=2 PALS_LOCAL_SIZE=4 PALS_APID=a",
           "PALS_RANKID=6 PALS_LOCAL_RANKID=2 PMI_LOCAL_RANK=2 PMI_LOCAL_SIZE=4",
           "JSM_NAMESPACE_RANK=6 JSM_NAMESPACE_LOCAL_RANK=2 JSM_NAMESPACE_LOCAL_SIZE=4",
           "FLUX_JOB_ID=f1 FLUX_TASK_RANK=6 FLUX_TASK_LOCAL_ID=2 FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2",
           "RANK=6 LOCAL_RANK=2 LOCAL_WORLD_SIZE=4",
           ("SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=6 SLURM_LOCALID=2 SLURM_NODEID=2 "
            "SLURM_STEP_TASKS_PER_NODE=2(x2),4,1"),
       }) {
    EXPECT_EQ(place({.env = env}), "2 of 4") << env;
    EXPECT_EQ(Scene{.env = env}.seats(), "2:4-5") << env;
  }
}

TEST(Launcher, ABatchScriptIsNoRank) {
  EXPECT_EQ(
      place({.env = "SLURM_JOB_ID=7 SLURM_LOCALID=0 SLURM_PROCID=0 SLURM_NODEID=0 SLURM_TASKS_PER_NODE=4"}),
      "0 of 1");
  EXPECT_EQ(place({.env = "PBS_JOBID=7 PBS_TASKNUM=1"}), "0 of 1");
}

TEST(Launcher, TheInnermostWins) {
  EXPECT_EQ(place({.env = std::string(kSlurmStep) + kOpenMpi}), "1 of 2");
  EXPECT_EQ(place({.env = std::string(kOpenMpi) + "LOCAL_RANK=3 LOCAL_WORLD_SIZE=4"}), "3 of 4");
  // srun, started from inside an MPI rank.
  EXPECT_EQ(place({.env = std::string(kSlurmStep) + kOpenMpi, .ancestors = {{{}, "slurmstepd", {}, {}}}}),
            "0 of 1");
  EXPECT_EQ(place({.env = std::string(kOpenMpi) + "MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3",
                   .ancestors = {parent("hydra_pmi_proxy", kOpenMpi)}}),
            "2 of 3");
}

TEST(Launcher, AGlobalRankIsNeverTakenForALocalOne) {
  for (const char* env :
       {"PMI_RANK=6 PMI_SIZE=8", "PMIX_RANK=6", "OMPI_COMM_WORLD_RANK=6", "PALS_RANKID=6"}) {
    EXPECT_THAT(Scene{.env = env}.error(), HasSubstr("pass --local-rank and --local-size")) << env;
    EXPECT_EQ(place({.env = env, .flags = "local-rank=2 local-size=4"}), "2 of 4");
  }
  const char* uneven = "FLUX_JOB_ID=f1 FLUX_TASK_LOCAL_ID=2 FLUX_JOB_SIZE=7 FLUX_JOB_NNODES=2";
  EXPECT_THAT(Scene{.env = uneven}.error(), testing::EndsWith("pass --local-size"));
  EXPECT_EQ(place({.env = uneven, .flags = "local-size=3"}), "2 of 3");
}

TEST(Launcher, ContradictionsAreNamed) {
  EXPECT_THAT(Scene{.env = std::string(kOpenMpi) + "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=4"}.error(),
              testing::AllOf(HasSubstr("OMPI_COMM_WORLD_LOCAL_RANK='1'"), HasSubstr("MPI_LOCALRANKID='0'")));
  EXPECT_THAT(Scene{.env = "MPI_LOCALRANKID=4 MPI_LOCALNRANKS=4"}.error(),
              testing::AllOf(HasSubstr("MPI_LOCALRANKID"), HasSubstr("MPI_LOCALNRANKS")));
  EXPECT_THAT(Scene{.env = "MPI_LOCALRANKID=x MPI_LOCALNRANKS=4"}.error(),
              HasSubstr("MPI_LOCALRANKID='x' is not a number"));
}

TEST(Launcher, TorchrunsRanksKeepTheMaskAndSitByTheGpuThatTheyPick) {
  const Scene scene{make_node({.gpu_homes = {1, 0}}), "LOCAL_RANK=0 LOCAL_WORLD_SIZE=2"};
  EXPECT_EQ(scene.seats(), "0:4-7");
  EXPECT_FALSE(scene.program_environment().has("CUDA_VISIBLE_DEVICES"));
}

TEST(Launcher, FieldCase9ALaunchersBindingIsWidened) {
  Scene scene{.env = std::string(kOpenMpi) + "OMPI_MCA_orte_bound_at_launch=1",
              .affinity = "1",
              .ancestors = {parent("mpirun", "")}};
  EXPECT_EQ(scene.seats(), "2,3:4-7");
  scene.ancestors = {parent("mpirun", "", "0-3")};
  EXPECT_EQ(scene.seats(), "2,3:2-3") << "taskset -c 0-3 mpirun";
  scene.ancestors = {parent("mpirun", "")};
  scene.cpuset = "0-1,4-5";
  EXPECT_EQ(scene.seats(), "2,3:4-5");
}

TEST(Launcher, FieldCase9MoreThreadsThanCoresAreReported) {
  EXPECT_THAT(Scene{.env = std::string(kOpenMpi) + "OMP_NUM_THREADS=72"}.warnings(),
              HasSubstr("OMP_NUM_THREADS=72"));
}

TEST(Launcher, AMaskInsideTheLauncherIsALimit) {
  const Scene scene{.env = "MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2",
                    .affinity = "4-7",
                    .ancestors = {parent("hydra_pmi_proxy", "")}};
  EXPECT_EQ(scene.seats(), "2,3:4-5");
}

}  // namespace
}  // namespace gpuseat::test
