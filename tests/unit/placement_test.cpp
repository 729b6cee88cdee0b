// Seats on particular nodes. Unless a test says otherwise, GPUs 0 and 1 are near cores 0-3, and 2 and 3 near
// 4-7.
#include <gmock/gmock.h>

#include "support/scene.h"

namespace gpuseat::test {
namespace {

using testing::HasSubstr;

std::string seats(const std::string& flags, const Shape& shape = {}) {
  return Scene{make_node(shape), "", flags}.seats();
}

TEST(Placement, OneRankOnEachGpu) { EXPECT_EQ(seats("ranks=4"), "0:0-1 1:2-3 2:4-5 3:6-7"); }
TEST(Placement, FewerRanksGetCloseGpusTogether) {
  EXPECT_EQ(seats("ranks=2", {.gpu_homes = {0, 1, 0, 1}}), "0,2:0-3 1,3:4-7");
}
TEST(Placement, OddRanksAreSpreadOverTheSockets) { EXPECT_EQ(seats("ranks=6"), "0:0 0:1 1:2 2:4 2:5 3:6"); }
TEST(Placement, OddRanksStayOnTheirGpusSocket) {
  EXPECT_EQ(seats("ranks=6", {2, 3, 2, 1, {0, 1, 3, 4}}), "0:0,4 0:1,5 1:2-3 2:6,10 2:7,11 3:8-9");
}
TEST(Placement, MoreRanksThanCoresShareEvenly) {
  EXPECT_EQ(seats("ranks=4", {.cores_per_numa = 1}), "0:0 1:0 2:1 3:1");
}
TEST(Placement, CoresKeepTheirThreads) {
  EXPECT_EQ(seats("ranks=2", {.threads = 2}), "0,1:0-3,8-11 2,3:4-7,12-15");
}
TEST(Placement, RanksStayWithinACache) {
  EXPECT_EQ(seats("ranks=2 cores-per-rank=3", {1, 1, 8, 1, {0}, Vendor::kNvidia, 4}), "0:0-2 0:4-6");
}

TEST(Placement, FieldCase10GpusAgainstTheNumaOrder) {
  EXPECT_EQ(seats("ranks=4", {1, 4, 8, 1, {3, 2, 1, 0}}), "3:0-7 2:8-15 1:16-23 0:24-31");
  EXPECT_EQ(seats("ranks=4", {1, 4, 2, 1, {2, 2, 1, 1, 3, 3, 0, 0}}), "6,7:0-1 2,3:2-3 0,1:4-5 4,5:6-7");
  EXPECT_EQ(seats("ranks=4 cores=near", {2, 4, 6, 1, {3, 1, 7, 5}}), "1:6-11 0:18-23 3:30-35 2:42-47");
}

TEST(Placement, GpusOnOneSocketShareItsCoresAndListThemFirst) {
  EXPECT_EQ(seats("ranks=2", {.gpu_homes = {1, 1}}), "0:4-5,0-1 1:6-7,2-3");
  EXPECT_EQ(seats("ranks=2 cores=near", {.gpu_homes = {1, 1}}), "0:4-5 1:6-7");
}

TEST(Placement, AFarGpuIsUsedWithAWarning) {
  const Scene scene{.flags = "ranks=4", .affinity = "0-3"};
  EXPECT_EQ(scene.seats(), "0:0 1:1 2:2 3:3");
  EXPECT_THAT(scene.warnings(), HasSubstr("GPU 2,3 is far from every core"));
}

TEST(Placement, OptionsNarrowAndMap) {
  EXPECT_EQ(seats("ranks=2 gpus=1,3"), "1:0-3 3:4-7");
  EXPECT_EQ(seats("ranks=2 gpus=GPU-00000002,gpu-00000003 cores=near"), "2:4-5 3:6-7");
  EXPECT_EQ(seats("ranks=2 exclude-gpus=0,2"), "1:0-3 3:4-7");
  EXPECT_EQ(seats("ranks=4 map-gpu=3,0"), "3:4-5 0:0-1 3:6-7 0:2-3");
  EXPECT_EQ(seats("ranks=2 gpus-per-rank=1"), "0:0-3 2:4-7");
  EXPECT_EQ(seats("ranks=2 gpus-per-rank=0"), ":0-3 :4-7");
  EXPECT_EQ(seats("ranks=2 cpus=1,6"), "0,1:1 2,3:6");
  EXPECT_EQ(seats("ranks=2 cpus=keep"), "0,1:0-7 2,3:4-7,0-3");
  EXPECT_EQ(seats("ranks=2 cores-per-rank=1"), "0,1:0 2,3:4");
}

TEST(Placement, RefusesWhatCannotBeMet) {
  const auto error = [](const std::string& flags) { return Scene{.flags = flags}.error(); };
  EXPECT_THAT(error("gpus=4"), HasSubstr("does not exist"));
  EXPECT_THAT(error("gpus=GPU-0"), HasSubstr("fits several"));
  EXPECT_THAT(error("exclude-gpus=0-3"), HasSubstr("leaves no GPU"));
  EXPECT_THAT(error("gpus-per-rank=5"), HasSubstr("ask for 4 or fewer"));
  EXPECT_THAT(error("cpus=8"), HasSubstr("choose from 0-7"));
  EXPECT_THAT(error("ranks=3 cores-per-rank=3"), HasSubstr("needs 9 cores"));
  EXPECT_THAT((Scene{.flags = "cpus=0-7", .cpuset = "0-3"}.error()), HasSubstr("may not use: 4-7"));
  EXPECT_THAT((Scene{.env = "CUDA_VISIBLE_DEVICES=0", .flags = "map-gpu=1"}.error()), HasSubstr("not among"));
}

TEST(Placement, ANodeWithoutGpusBindsCoresUnlessGpusWereAskedFor) {
  const Node node = make_node({.gpu_homes = {}});
  EXPECT_THAT((Scene{node}.warnings()), HasSubstr("no GPU"));
  EXPECT_EQ((Scene{node, "", "gpus-per-rank=0"}.warnings()), "");
  for (const char* flag : {"gpus=0", "gpus-per-rank=1", "mps=on", "map-gpu=0", "vendor=amd"}) {
    EXPECT_THAT((Scene{node, "", flag}.error()), HasSubstr("asks for GPUs")) << flag;
  }
  EXPECT_THAT((Scene{node, "SLURM_JOB_ID=1 SLURM_GPUS_ON_NODE=1"}.error()),
              HasSubstr("the scheduler granted GPUs"));
}

TEST(Placement, OpenMpAndNetworkVariablesAreSetOnlyWhereTheUserHasNot) {
  Scene scene{.flags = "ranks=2 nic=auto"};
  scene.node.nics = {{"mlx5_0", {"", cpus("4-7"), {}}, 1}, {"mlx5_1", {"", cpus("0-3"), {}}, 2}};
  EXPECT_EQ(scene.program_environment().get("OMP_NUM_THREADS"), "4");
  EXPECT_EQ(scene.program_environment().get("UCX_NET_DEVICES"), "mlx5_1:2");
  EXPECT_FALSE(scene.program_environment().has("OMP_PLACES"));
  scene.env = "OMP_NUM_THREADS=2 UCX_NET_DEVICES=all OMP_PROC_BIND=close";
  EXPECT_EQ(scene.program_environment().get("OMP_NUM_THREADS"), "2");
  EXPECT_EQ(scene.program_environment().get("UCX_NET_DEVICES"), "all");
  EXPECT_EQ(scene.program_environment().get("OMP_PLACES"), "{0},{1},{2},{3}");
  scene.env = "PBS_JOBID=1 NCPUS=8 OMP_NUM_THREADS=8";
  EXPECT_EQ(scene.program_environment().get("OMP_NUM_THREADS"), "4");
}

}  // namespace
}  // namespace gpuseat::test
