// What a job owns under each scheduler. The node has GPUs 0 and 1 near cores 0-3, and 2 and 3 near 4-7.
// The Slurm and one-node PBS cases follow what ranks saw under the real schedulers; the rest follow the
// manuals.
#include <gmock/gmock.h>

#include "rank/identity.h"
#include "scheduler/backend.h"
#include "scheduler/slurm_record.h"
#include "support/scene.h"

namespace gpuseat::test {
namespace {

using testing::HasSubstr;

std::string srun(int rank, int tasks, const std::string& more) {
  return sformat(
      "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NODEID=0 SLURM_LOCALID={} SLURM_STEP_TASKS_PER_NODE={} {}", rank,
      tasks, more);
}

/// Hydra's rank 0 of 2 on the second node, with the first node's mask.
std::string hydra_on_second_node(const std::string& more) {
  return "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NODEID=1 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1(x2) "
         "MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 CUDA_VISIBLE_DEVICES=0,1 SLURM_JOB_GPUS=0,1 "
         "SLURM_GPUS_ON_NODE=2 " +
         more;
}

TEST(Slurm, ABindingIsWidenedToAWholeNodeOrACpuset) {
  EXPECT_EQ(
      (Scene{.env = srun(1, 2, "SLURM_CPUS_ON_NODE=8 SLURM_CPU_BIND=quiet,mask_cpu:0x1,0x2"), .affinity = "1"}
           .seats()),
      "2,3:4-7");
  EXPECT_EQ((Scene{.env = srun(1, 2, "SLURM_CPUS_ON_NODE=4 SLURM_CPU_BIND=quiet,mask_cpu:0x4,0x8"),
                   .affinity = "3",
                   .cpuset = "2-5"}
                 .seats()),
            "2,3:4-5");
}

TEST(Slurm, OnAPartialNodeWithoutACpusetRanksKeepTheirCoresAndGetTheNearestGpu) {
  const std::string binding = "SLURM_CPUS_ON_NODE=2 SLURM_CPU_BIND=quiet,mask_cpu:0x10,0x1";
  EXPECT_EQ((Scene{.env = srun(0, 2, binding), .affinity = "4"}.seats()), "2,3:4");
  EXPECT_EQ((Scene{.env = srun(1, 2, binding), .affinity = "0"}.seats()), "0,1:0");
}

TEST(Slurm, WhereTheOthersCoresAreUnknownBalanceWinsAndTheFlagIsNamed) {
  const Scene scene{
      .env =
          "SLURM_JOB_ID=7 SLURM_CPUS_ON_NODE=2 OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 "
          "OMPI_MCA_orte_bound_at_launch=1",
      .affinity = "1"};
  EXPECT_EQ(scene.seats(), "2,3:1");
  EXPECT_THAT(scene.warnings(), HasSubstr("--bind-to none"));
}

TEST(Slurm, FieldCase6PerTaskCgroups) {
  const std::string handed =
      "CUDA_VISIBLE_DEVICES=0 SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:per_task:1";
  const Scene scene{.env = srun(1, 2, handed), .devices = "-y--"};
  EXPECT_EQ(scene.program_environment().get("GPUSEAT_SEAT_UUIDS"), gpu_uuid(1));
  EXPECT_EQ(scene.mask(), "0");
  EXPECT_THAT(scene.plan().daemons, testing::IsEmpty());
  EXPECT_THAT(scene.warnings(), HasSubstr("--gres-flags=allow-task-sharing"));
}

TEST(Slurm, HandedGpusAreSharedWhenThereAreMoreTasks) {
  const Scene scene{
      .env = srun(
          3, 4,
          "CUDA_VISIBLE_DEVICES=1 SLURM_STEP_GPUS=1 SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:single:2")};
  EXPECT_EQ(scene.mask(), gpu_uuid(1));
  EXPECT_EQ(scene.plan().daemons.size(), 1);
}

TEST(Slurm, HandedGpusOfAWholeNodeGetTheirNearCores) {
  const std::string handed =
      "CUDA_VISIBLE_DEVICES=3 SLURM_STEP_GPUS=3 SLURM_GPUS_ON_NODE=4 SLURMD_TRES_BIND=gpu:map_gpu:3,2,1,0";
  EXPECT_EQ(Scene{.env = srun(0, 4, handed)}.seats(), "3:6-7");
}

TEST(Slurm, ACgroupWithoutAMask) {
  const Scene scene{.env = srun(1, 2, "SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:none"), .devices = "--yy"};
  EXPECT_EQ(scene.program_environment().get("GPUSEAT_SEAT_GPUS"), "3");
  EXPECT_EQ(scene.mask(), "1");
  EXPECT_THAT((Scene{.env = srun(0, 1, ""), .devices = "----"}.warnings()), HasSubstr("may open no GPU"));
}

TEST(Slurm, ARenumberedMaskIsRecognisedWithoutDeviceFiles) {
  const Scene scene{.env = srun(0, 1, "CUDA_VISIBLE_DEVICES=0,1 SLURM_STEP_GPUS=2,3 SLURM_GPUS_ON_NODE=2")};
  EXPECT_EQ(scene.program_environment().get("GPUSEAT_SEAT_GPUS"), "2,3");
  EXPECT_EQ(scene.mask(), "0,1");
}

TEST(Slurm, AMaskCopiedFromTheFirstNodeIsReplaced) {
  EXPECT_EQ((Scene{.env = hydra_on_second_node("SLURM_STEP_GPUS=2,3"), .devices = "yyyy"}.mask()), "2");
  const Scene fenced{.env = hydra_on_second_node("SLURM_STEP_GPUS=2,3"), .devices = "--yy"};
  EXPECT_EQ(fenced.mask(), "0");
  EXPECT_EQ(fenced.program_environment().get("GPUSEAT_SEAT_GPUS"), "2");
}

TEST(Slurm, WithGpusPerTaskOnlyTheListedGpuIsSureToBeTheJobs) {
  const Scene other{.env = hydra_on_second_node("SLURM_STEP_GPUS=2 SLURM_GPUS_PER_TASK=1"),
                    .devices = "yyyy"};
  EXPECT_EQ(other.program_environment().get("GPUSEAT_SEAT_GPUS"), "2");
  EXPECT_THAT(other.warnings(), HasSubstr("--gpus-per-node"));
}

TEST(Slurm, WhereTheVariablesAreSilentItsRecordDecides) {
  Scene unbound{.env = srun(1, 2, "SLURM_GPUS_ON_NODE=2 SLURMD_TRES_BIND=gpu:none"), .devices = "yyyy"};
  EXPECT_THAT(unbound.error(), HasSubstr("does not say which"));
  unbound.answers = {{"scontrol", "Nodes=n1 GRES=gpu:2(IDX:1-2)"}};
  EXPECT_EQ(unbound.mask(), "2");
  const Scene copied{.env = hydra_on_second_node("SLURM_STEP_GPUS=0 SLURM_GPUS_PER_TASK=1"),
                     .devices = "yyyy",
                     .answers = {{"scontrol", "Nodes=n1 GRES=gpu:2(IDX:0,3)"}}};
  EXPECT_EQ(copied.plan().allocation.gpus.positions(), (Ints{0, 3}));
  EXPECT_EQ(copied.warnings(), "");
}

TEST(Slurm, AJobNeverUsesMoreGpusThanItWasGranted) {
  for (const char* mask : {"", "CUDA_VISIBLE_DEVICES=0,1,2,3"}) {
    Scene scene{.env = sformat("SLURM_JOB_ID=7 SLURM_GPUS_ON_NODE=1 {}", mask), .devices = "yyyy"};
    EXPECT_THAT(scene.error(), HasSubstr("granted 1 of the 4 GPUs")) << mask;
    scene.flags = "gpus=1,2";
    EXPECT_THAT(scene.error(), HasSubstr("--gpus")) << mask;
    scene.flags = "gpus=2";
    EXPECT_EQ(scene.mask(), "2");
    scene.flags = "gpus-per-rank=0";
    EXPECT_EQ(scene.error(), "no error");
  }
}

TEST(Slurm, TheLastJobOfAnArrayAsksForItsOwnRecord) {
  const Scene scene{.env = "SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=3 SLURM_GPUS_ON_NODE=1",
                    .answers = {{"7_3", "Nodes=n1 GRES=gpu:1(IDX:2)"}}};
  EXPECT_EQ(scene.mask(), "2");
}

Scene counting_pbs(const std::string& job,
                   const std::string& node = "state = free\nresources_available.ngpus = 4") {
  return {.env = "PBS_JOBID=9 PBS_NODEFILE=/nodes",
          .files = {{"/nodes", "n1\nn1\n"}},
          .answers = {{"qstat", "Job Id: 9\n    " + job}, {"pbsnodes", node}}};
}

TEST(Pbs, AJobWithoutTheHookNeverUsesMoreGpusThanItAskedFor) {
  EXPECT_THAT(counting_pbs("Resource_List.ngpus = 1").error(), HasSubstr("granted 1 of the 4 GPUs"));
  EXPECT_EQ(counting_pbs("Resource_List.ngpus = 4").seats(), "0,1,2,3:0-7");
  EXPECT_EQ(counting_pbs("Resource_List.ngpus = 2\nResource_List.place = scatter:exclhost").mask(), "0,1");
  EXPECT_EQ(counting_pbs("Resource_List.ngpus = 1", "state = job-exclusive").mask(), "0");
  EXPECT_EQ(counting_pbs("").program_environment().find("CUDA_VISIBLE_DEVICES"), "");
}

TEST(Pbs, WhereNodesAreWholeOrGpusUncountedAJobThatAskedForNoneHasAll) {
  for (const char* node : {"state = job-exclusive\nresources_available.ngpus = 4", "state = free"})
    EXPECT_EQ(counting_pbs("", node).seats(), "0,1,2,3:0-7") << node;
}

TEST(Pbs, EachHostHasTheGpusOfItsOwnChunks) {
  Scene scene = counting_pbs(
      "exec_host = n2/0+n1.site/0*2+n1.site/1\n    exec_vnode = "
      "(n2:ngpus=4)+(n1[0]:ngpus=1+n1[1]:ncpus=1:ngp\n\tus=1)+(n1[1]:ngpus=1)");
  scene.files["/nodes"] = "n2\nn1.site\nn1.site\n";
  EXPECT_THAT(scene.error(), HasSubstr("granted 3 of the 4 GPUs"));
  scene.host = "n2";
  EXPECT_EQ(scene.seats(), "0,1,2,3:0-7");
  scene.answers.clear();
  EXPECT_THAT(scene.warnings(), HasSubstr("commands of PBS are not here"));
}

TEST(Pbs, RanksThatAllLandedOnTheFirstNodeAreToldSo) {
  Scene scene{.env =
                  "PBS_JOBID=9 PBS_NODEFILE=/nodes CUDA_VISIBLE_DEVICES=0,1 OMPI_COMM_WORLD_SIZE=2 "
                  "OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0",
              .files = {{"/nodes", "n1\nn2\n"}}};
  EXPECT_THAT(scene.warnings(), HasSubstr("via-pbs"));
  scene.files["/nodes"] = "n1\nn1\nn2\n";
  EXPECT_THAT(scene.warnings(), testing::Not(HasSubstr("via-pbs")));
}

Scene grid_engine(const std::string& env, const std::string& requests,
                  const std::string& consumable = "YES") {
  return {.env = "JOB_ID=2 SGE_JOB_SPOOL_DIR=/spool NSLOTS=3 " + env,
          .answers = {
              {"qconf", "exclusive excl BOOL EXCL YES YES 0 0\ngpu gpu INT <= YES " + consumable + " 0 0\n"},
              {"qstat", "hard resource_list:   h_rt=60," + requests}}};
}

TEST(GridEngine, AConsumableCountsForEachSlotOrOnce) {
  EXPECT_THAT(grid_engine("", "gpu=0.666666").error(), HasSubstr("granted 2 of the 4 GPUs"));
  EXPECT_THAT(grid_engine("", "gpu=1").error(), HasSubstr("granted 3 of the 4 GPUs"));
  EXPECT_EQ(grid_engine("", "gpu=1,exclusive=true", "JOB").mask(), "0");
  EXPECT_EQ(grid_engine("", "gpu=4", "HOST").plan().allocation.gpus.gpus.size(), 4U);
}

TEST(GridEngine, OnlyPlainNumbersOfAResourceMapNameCards) {
  EXPECT_EQ(grid_engine("SGE_HGR_gpu=2", "gpu=1", "HOST").mask(), "2");
  EXPECT_THAT(grid_engine("SGE_HGR_gpu=GPU2", "gpu=1", "HOST").error(), HasSubstr("does not say which"));
}

TEST(GridEngine, APrologsMaskHoldsOnTheFirstHostAlone) {
  Scene scene = grid_engine("CUDA_VISIBLE_DEVICES=2 REQNAME=petask SGE_O_HOST=n1", "gpu=1", "HOST");
  EXPECT_EQ(scene.mask(), "2");
  scene.host = "n2";
  EXPECT_THAT(scene.error(), HasSubstr("does not say which"));
}

TEST(HtCondor, TheSlotsCoresAndGpusAreDivided) {
  const std::string slot =
      "_CONDOR_SCRATCH_DIR=/dir_7 OMP_NUM_THREADS=2 OMP_THREAD_LIMIT=2 CUDA_VISIBLE_DEVICES=";
  const Scene scene{.env = slot + gpu_uuid(2).substr(0, 12), .flags = "ranks=2"};
  EXPECT_EQ(scene.plan().allocation.gpus.positions(), Ints{2});
  EXPECT_EQ(scene.program_environment().get("OMP_NUM_THREADS"), "1");
  EXPECT_EQ(Scene{.env = slot + "10000"}.seats(), ":0-7");
}

TEST(Kubernetes, ThreadsKeepToThePodsCpuLimit) {
  Scene scene{.env = "KUBERNETES_SERVICE_HOST=x",
              .flags = "ranks=2",
              .files = {{"/sys/fs/cgroup/cpu.max", "450000 100000\n"}}};
  EXPECT_EQ(scene.program_environment().get("OMP_NUM_THREADS"), "2");
  scene.files = {{"/sys/fs/cgroup/cpu.max", "max 100000\n"}};
  EXPECT_EQ(scene.program_environment().get("OMP_NUM_THREADS"), "4");
}

TEST(Slurm, ItsRecordIsReadForThisNode) {
  const char* record =
      "JobId=7\n   JOB_GRES=gpu:6\n     Nodes=c[08-10,12]-a[1-2],x CPU_IDs=0-1 Mem=0 "
      "GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:1)\n"
      "     Nodes=c11-a1 CPU_IDs=0 Mem=0 GRES=nic:1(IDX:0),gpu:2(IDX:1-2)\n";
  for (const char* node : {"c09-a2", "c12-a1", "x"})
    EXPECT_EQ(scheduler::gpus_in_record(record, node), cpus("0,3")) << node;
  EXPECT_EQ(scheduler::gpus_in_record(record, "c11-a1"), cpus("1-2"));
  for (const char* node : {"c9-a1", "c09-a3", "c09", ""})
    EXPECT_FALSE(scheduler::gpus_in_record(record, node)) << node;
}

TEST(Slurm, AUsersMaskCannotReachAnotherJobsGpu) {
  const Scene scene{.env = srun(0, 1, "CUDA_VISIBLE_DEVICES=0 SLURM_STEP_GPUS=2,3 SLURM_GPUS_ON_NODE=2"),
                    .devices = "yyyy"};
  EXPECT_EQ(scene.mask(), "2,3");
  EXPECT_THAT(scene.warnings(), HasSubstr("not this job's"));
}

Scene two_node_pbs(const std::string& env) {
  return {
      .env = "PBS_JOBID=9.head NCPUS=4 OMP_NUM_THREADS=4 " + env,
      .cpuset = "4-7",
      .host = "n2",
      .files = {{"/etc/pbs.conf", "PBS_HOME=/pbs\n"},
                {"/pbs/aux/9.head", "n1.cluster\nn2.cluster\nn2.cluster\n"},
                {"/pbs/aux/9.head.env", "CUDA_VISIBLE_DEVICES=" + gpu_uuid(2) + "," + gpu_uuid(3) + "\n"}}};
}

TEST(Pbs, TheHooksUuidsAreDealtAndItsThreadCountIsLowered) {
  const Scene scene = two_node_pbs(
      sformat("OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 CUDA_VISIBLE_DEVICES={},{}",
              gpu_uuid(2), gpu_uuid(3)));
  EXPECT_EQ(scene.seats(), "3:6-7");
  EXPECT_EQ(scene.mask(), gpu_uuid(3));
  EXPECT_EQ(scene.program_environment().get("OMP_NUM_THREADS"), "2");
}

TEST(Pbs, TheFirstNodesMaskGivesWayToThisHostsOwn) {
  for (const std::string& copied : {gpu_uuid(77), std::string("0,1")}) {
    const Scene scene = two_node_pbs("PALS_LOCAL_RANKID=1 PALS_LOCAL_SIZE=2 CUDA_VISIBLE_DEVICES=" + copied);
    EXPECT_EQ(scene.seats(), "3:6-7") << copied;
  }
}

TEST(Pbs, PbsdshsTasksAreCountedInTheNodeFile) {
  EXPECT_EQ(two_node_pbs("PBS_TASKNUM=00000005").plan().allocation.ranks, 2);
  EXPECT_EQ(two_node_pbs("PBS_TASKNUM=5 PBS_VNODENUM=2").seats(), "3:6-7");
  EXPECT_THAT(Scene{.env = "PBS_JOBID=9 PBS_TASKNUM=00000005"}.error(), HasSubstr("pass --local-size"));
}

TEST(Pbs, AnEmptyMaskMeansNoGpu) {
  const Scene scene{.env = "PBS_JOBID=9 CUDA_VISIBLE_DEVICES="};
  EXPECT_EQ(scene.seats(), ":0-7");
  EXPECT_EQ(scene.mask(), "");
}

Scene two_node_lsf(const std::string& env) {
  return {.env = "LSB_JOBID=5 LSB_DJOB_HOSTFILE=/hosts LSB_AFFINITY_HOSTFILE=/affinity " + env,
          .host = "n2",
          .files = {{"/hosts", "n1\nn1\nn1\nn2\nn2\n"}, {"/affinity", "n1 0\nn1 1\nn1 2\nn2 4,5\nn2 6,7\n"}}};
}

TEST(Lsf, BlaunchsTasksFollowTheHostFileAndStayOnTheJobsCores) {
  EXPECT_EQ(two_node_lsf("LSF_PM_TASKID=4 CUDA_VISIBLE_DEVICES=2,3").seats(), "2:4-5");
  EXPECT_EQ(two_node_lsf("LSF_PM_TASKID=5 CUDA_VISIBLE_DEVICES=2,3").seats(), "3:6-7");
}

TEST(Lsf, HydrasCopiedMaskGivesWayToWhatLsfGaveItsProxy) {
  Scene scene = two_node_lsf("MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2 CUDA_VISIBLE_DEVICES=0,1");
  scene.ancestors = {{{}, "hydra_pmi_proxy", variables("LSB_JOBID=5 CUDA_VISIBLE_DEVICES=2,3"), {}}};
  EXPECT_EQ(scene.seats(), "3:6-7");
}

TEST(Lsf, JsrunsResourceSetsAreNotDealtAgain) {
  const Scene scene{
      .env = "LSB_JOBID=5 JSM_NAMESPACE_LOCAL_RANK=2 JSM_NAMESPACE_LOCAL_SIZE=4 CUDA_VISIBLE_DEVICES=0",
      .cpuset = "4-5",
      .devices = "--y-"};
  EXPECT_EQ(scene.seats(), "2:4-5");
  EXPECT_THAT(scene.plan().daemons, testing::IsEmpty());
}

TEST(Slurm, TheTasksOfAnSrunTypedInAnInteractiveShellAreSeated) {
  for (int rank = 0; rank < 4; ++rank)
    EXPECT_EQ(Scene{.env = srun(rank, 4, "SLURM_PTY_PORT=40000")}.plan().seats[rank].gpus, Ints{rank});
  EXPECT_EQ((Scene{.env = srun(0, 4, "SLURM_PTY_PORT=40000"), .terminal = true}.seats()), "0,1,2,3:0-7");
}

TEST(Slurm, GpusPerTaskCountInEverySpelling) {
  const std::string task = "CUDA_VISIBLE_DEVICES=0 SLURM_STEP_GPUS=0 SLURM_GPUS_ON_NODE=1 ";
  for (const char* request :
       {"SLURM_GPUS_PER_TASK=1", "SLURM_GPUS_PER_TASK=a100:1", "SLURM_TRES_PER_TASK=gres:gpu:1",
        "SLURM_TRES_PER_TASK=cpu=2,gres/gpu=1", "SLURM_TRES_PER_TASK=gres/gpu:a100=1"}) {
    const Plan plan = Scene{.env = srun(1, 4, task + request), .devices = "-y--"}.plan();
    EXPECT_EQ(plan.allocation.gpus.handed_of, 4) << request;
    EXPECT_TRUE(plan.daemons.empty()) << request;
  }
  EXPECT_EQ(
      (Scene{.env = srun(1, 4, task + "SLURM_TRES_PER_TASK=cpu=2"), .devices = "-y--"}.plan().daemons.size()),
      1U);
}

TEST(Slurm, AShareFromGresMpsIsNotBlamedOnTheUser) {
  EXPECT_THAT(Scene{.env = srun(0, 1, "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=33")}.error(),
              HasSubstr("--gres=mps"));
  EXPECT_THAT(Scene{.env = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=33"}.error(),
              testing::Not(HasSubstr("--gres")));
}

std::string flux_task(int task, int local, const std::string& more = "") {
  return sformat(
      "FLUX_JOB_ID=f1 FLUX_JOB_SIZE=8 FLUX_JOB_NNODES=2 FLUX_TASK_RANK={} FLUX_TASK_LOCAL_ID={} {}", task,
      local, more);
}

TEST(Flux, TheTaskMapGivesEachNodeItsOwnCount) {
  const std::map<std::string, std::string> uneven{{"taskmap", "n1: 0-4,7\nn2: 5-6\n"}};
  EXPECT_EQ((Scene{.env = flux_task(7, 5), .answers = uneven}.plan().allocation.ranks), 6);
  EXPECT_EQ((Scene{.env = flux_task(5, 0), .answers = uneven}.plan().allocation.ranks), 2);
  EXPECT_THAT(Scene{.env = flux_task(7, 5)}.error(), HasSubstr("pass --local-size"));
}

TEST(Flux, TasksPerNodeNeedNoTaskMap) {
  const auto ranks = [](const std::string& type) {
    const std::string jobspec =
        R"({"attributes":{"system":{"shell":{"options":{"per-resource":{"count":4,"type":")" + type +
        R"("}}}}}})";
    const Scene scene{.env = flux_task(0, 0), .answers = {{"jobspec", jobspec}, {"taskmap", "n1: 0-1\n"}}};
    return scene.plan().allocation.ranks;
  };
  EXPECT_EQ(ranks("node"), 4);
  EXPECT_EQ(ranks("core"), 2);
}

TEST(Flux, MasksOfSingleTasksAreNotDealtAgain) {
  const auto scene = [](const std::string& affinity) {
    const std::string jobspec =
        R"({"attributes":{"system":{"shell":{"options":{"gpu-affinity":")" + affinity + R"("}}}}})";
    return Scene{.env = flux_task(1, 1, "CUDA_VISIBLE_DEVICES=2"), .answers = {{"jobspec", jobspec}}};
  };
  EXPECT_EQ(scene("per-task").seats(), "2:4-5");
  EXPECT_TRUE(scene("per-task").plan().daemons.empty());
  EXPECT_EQ(scene("map:3;2;1;0").plan().allocation.gpus.handed_of, 4);
  EXPECT_EQ(scene("on").plan().daemons.size(), 1U);
}

TEST(Flux, ABatchScriptItsRunsAndTheirTasksAreOneJob) {
  Environment run =
      variables("FLUX_ENCLOSING_ID=f7 FLUX_JOB_ID=\u01922 FLUX_JOB_ID_PATH=/f7/\u01922 FLUX_TASK_LOCAL_ID=0");
  EXPECT_EQ(rank::find_job(variables("FLUX_ENCLOSING_ID=f7")).name(), "flux-f7");
  EXPECT_EQ(rank::find_job(run).name(), "flux-f7");
  rank::leave_launch(run);
  EXPECT_FALSE(run.has("FLUX_JOB_ID"));
  EXPECT_EQ(rank::find_job(run).step, "f2");
}

TEST(Flux, WithoutAMaskItsResourceSetDecides) {
  const char* resources =
      R"({"execution":{"R_lite":[{"rank":"0","children":{"gpu":"0"}},{"rank":"1-2","children":{"gpu":"2-3"}}]}})";
  EXPECT_EQ((Scene{.env = "FLUX_ENCLOSING_ID=f7", .answers = {{"rank", "2\n"}, {"R", resources}}}.mask()),
            "2,3");
}

TEST(Torque, OnlyTheGpusThatItsFileListsForThisHostAreUsed) {
  const Scene scene{.env = "PBS_JOBID=71.head PBS_GPUFILE=/gpus",
                    .files = {{"/gpus", "n10-gpu0\nN1.example-gpu3\nn1-gpu2\nn2-gpu1\n"}}};
  EXPECT_EQ(scene.mask(), "2,3");
}

TEST(Lsf, ItsOwnDaemonServesOnlyTheJobsGpus) {
  const Environment env = variables("LSB_JOBID=1 CUDA_MPS_PIPE_DIRECTORY=/lsf CUDA_VISIBLE_DEVICES_ORIG=2,3");
  Scene scene{.env = "LSB_JOBID=1", .flags = "ranks=4"};
  scene.mps.foreign = ForeignDaemon{"/lsf", scheduler::backend(rank::Scheduler::kLsf).mps_mask(env)};
  EXPECT_EQ(scene.plan().allocation.gpus.positions(), (Ints{2, 3}));
  EXPECT_TRUE(scene.plan().daemons.at(0).foreign);
}

}  // namespace
}  // namespace gpuseat::test
