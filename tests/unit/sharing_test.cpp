// Which ranks get which MPS daemon, and with what share.
#include <gmock/gmock.h>

#include "placement/shares.h"
#include "support/scene.h"

namespace gpuseat::test {
namespace {

using testing::HasSubstr;

Scene one_gpu(const std::string& flags, const std::string& env = "") {
  return {make_node({.gpu_homes = {-1}}), env, flags};
}

std::string daemons_of(const Scene& scene) {
  const Plan plan = scene.plan();
  Strings spans;
  for (const Daemon& daemon : plan.daemons) spans.push_back(plan.node.gpu_labels(daemon.gpus));
  return join(spans, " ");
}

std::string share_of(const Scene& scene) {
  return scene.program_environment().get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
}

TEST(Sharing, FieldCases16And18OneDaemonForEachSharedGpuOfTheJob) {
  EXPECT_EQ(daemons_of({.flags = "ranks=4"}), "");
  EXPECT_EQ(daemons_of({.flags = "ranks=6"}), "0 2");
  EXPECT_EQ(daemons_of({.flags = "ranks=16"}), "0 1 2 3");
  EXPECT_EQ(daemons_of({.env = "CUDA_VISIBLE_DEVICES=1,3", .flags = "ranks=16"}), "1 3");
  EXPECT_EQ(daemons_of({.flags = "ranks=16 mps=off"}), "");
}

TEST(Sharing, ADaemonSpansWhatARankSees) {
  EXPECT_EQ(daemons_of({.flags = "ranks=8 visible=all"}), "0,1,2,3");
  EXPECT_EQ(daemons_of({.flags = "ranks=4 gpus-per-rank=2"}), "0,1 2,3");
  EXPECT_EQ(daemons_of({.flags = "ranks=2 mps=on"}), "0,1 2,3");
}

TEST(Sharing, FieldCase13ClientsUseAUuidOrTheDaemonsNumber) {
  const std::string last = "local-rank=7 local-size=8";
  EXPECT_EQ(Scene{.flags = last}.mask(), gpu_uuid(3));
  const Environment env = Scene{.flags = last + " gpu-ids=index"}.program_environment();
  EXPECT_EQ(env.get("CUDA_VISIBLE_DEVICES"), "0");
  EXPECT_EQ(env.get("GPUSEAT_SEAT_GPUS"), "3");
  EXPECT_EQ(env.get("GPUSEAT_SEAT_UUIDS"), gpu_uuid(3));
}

TEST(Sharing, FieldCase14TheMemoryLimitNamesOrdinalZero) {
  const Scene scene{.flags = "local-rank=7 local-size=8 mem-limit=10G connections=4"};
  EXPECT_EQ(scene.program_environment().get("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"), "0=10G");
  EXPECT_EQ(scene.program_environment().get("CUDA_DEVICE_MAX_CONNECTIONS"), "4");
}

TEST(Sharing, FieldCase12AMissingMpsIsNamed) {
  Scene scene = one_gpu("ranks=2");
  scene.mps = {};
  EXPECT_THAT(scene.warnings(), HasSubstr("MPS is missing"));
  scene.flags += " mps=on";
  EXPECT_THAT(scene.error(), HasSubstr("nvidia-cuda-mps-control is not on PATH"));
}

TEST(Sharing, FieldCase8ExclusiveModeNeedsMps) {
  Scene scene{.flags = "ranks=8"};
  for (Gpu& gpu : scene.node.gpus) gpu.mode = gpu::ComputeMode::kExclusive;
  EXPECT_TRUE(scene.plan().daemons.at(0).required);
  scene.flags = "ranks=8 mps=off";
  EXPECT_THAT(scene.error(), HasSubstr("exclusive compute mode"));
  scene.flags = "ranks=4 mps=off";
  EXPECT_EQ(scene.warnings(), "");
  scene.flags = "ranks=4 visible=all";
  EXPECT_THAT(scene.warnings(), HasSubstr("stray context"));
}

TEST(Sharing, FieldCase20PastTheClientLimit) {
  EXPECT_EQ(daemons_of(one_gpu("ranks=48")), "0");
  EXPECT_EQ(daemons_of(one_gpu("ranks=49")), "");
  EXPECT_THAT(one_gpu("ranks=49").warnings(), HasSubstr("48 clients"));
  EXPECT_THAT(one_gpu("ranks=49 mps=on").error(), HasSubstr("48 clients"));
  EXPECT_THAT(one_gpu("ranks=13", "CUDA_DEVICE_MAX_CONNECTIONS=8").warnings(), HasSubstr("12 clients"));
  Gpu gpu = make_node({}).gpus[0];
  EXPECT_EQ(placement::client_limit(gpu, 13010, {}), 60);
  EXPECT_EQ(placement::client_limit(gpu, 13010, 32), 3);
  gpu.capability_major = 6;
  EXPECT_EQ(placement::client_limit(gpu, 13000, {}), 16);
}

TEST(Sharing, FieldCase21OnlyVerifiedSharesOnHopper) {
  IdSet accepted;
  for (int share = 1; share <= 100; ++share) {
    if (one_gpu(sformat("ranks=2 share={}", share)).error() == "no error") accepted.add(share);
  }
  EXPECT_EQ(accepted.list(), "13,23-27,47-51,90-100");
  EXPECT_THAT(one_gpu("share=33").error(), HasSubstr("nearest safe share is 27"));
  EXPECT_EQ(share_of(one_gpu("share=33 share-unchecked=yes")), "33");
  EXPECT_THAT(one_gpu("ranks=2", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=33").error(), HasSubstr("not verified"));
  EXPECT_THAT(one_gpu("ranks=2", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=27.5").error(),
              HasSubstr("not verified"));
}

TEST(Sharing, AutoTakesTheCandidateNearestTo200OverN) {
  Strings shares;
  for (const int ranks : {2, 3, 5, 6, 8, 10, 11, 40})
    shares.push_back(share_of(one_gpu(sformat("ranks={} share=auto", ranks))));
  EXPECT_EQ(join(shares, " "), "100 50 50 25 25 25 13 13");
  EXPECT_EQ(share_of(one_gpu("ranks=8")), "");
}

TEST(Sharing, OtherCards) {
  Scene scene = one_gpu("ranks=6 share=auto");
  Gpu& gpu = scene.node.gpus[0];
  gpu.multiprocessors = 114;
  EXPECT_EQ(share_of(scene), "100");
  gpu.capability_major = 0;
  EXPECT_EQ(share_of(scene), "100");
  EXPECT_FALSE(placement::share_is_safe(gpu, 50));
  gpu.capability_major = 8;
  EXPECT_EQ(share_of(scene), "33");
  EXPECT_THAT((Scene{make_node({.vendor = Vendor::kAmd}), "", "mps=on"}.error()), HasSubstr("NVIDIA's"));
}

TEST(Sharing, AdoptsARunningDaemonAndChecksItsShare) {
  Scene scene{.env = "CUDA_MPS_PIPE_DIRECTORY=/site", .flags = "ranks=2 gpu-ids=index"};
  scene.mps.foreign = ForeignDaemon{"/site", "3,1", {}, 100};
  EXPECT_EQ(scene.seats(), "1:0-3 3:4-7");
  EXPECT_EQ(scene.mask(), "1");
  EXPECT_TRUE(scene.plan().daemons.at(0).foreign);
  scene.mps.foreign->default_share = 33;
  EXPECT_THAT(scene.error(), HasSubstr("share of 33 that the MPS daemon"));
  scene.flags += " share=25";
  EXPECT_EQ(share_of(scene), "25");
}

TEST(Sharing, FieldCase15OffKeepsRanksFromEveryDaemon) {
  Scene scene = one_gpu("ranks=2 mps=off", "CUDA_MPS_PIPE_DIRECTORY=/site");
  EXPECT_FALSE(scene.program_environment().has("CUDA_MPS_PIPE_DIRECTORY"));
  scene.mps.default_directory_taken = true;
  EXPECT_EQ(scene.program_environment().get("CUDA_MPS_PIPE_DIRECTORY"), "/dev/null");
}

TEST(Clients, SixtyAreTakenOnlyFromCuda131) {
  Scene scene{.node = make_node({.gpu_homes = {0}}), .flags = "ranks=52"};
  scene.node.cuda_version = 13010;
  EXPECT_EQ(scene.plan().daemons.size(), 1U);
  scene.node.cuda_version = 13000;
  EXPECT_TRUE(scene.plan().daemons.empty());
  EXPECT_THAT(scene.warnings(), testing::HasSubstr("the 48 clients"));
  scene.flags += " mps=on";
  EXPECT_THAT(scene.error(), testing::HasSubstr("the 48 clients"));
}

TEST(Adoption, ADaemonWhoseGpusAreUnknownIsNamed) {
  Scene scene{.flags = "ranks=8"};
  scene.mps.foreign = ForeignDaemon{"/run/nvidia-mps"};
  EXPECT_THAT(scene.warnings(), testing::HasSubstr("does not say which GPUs it serves"));
  scene.mps.foreign->serves_all = true;
  EXPECT_EQ(scene.warnings(), "");
}

}  // namespace
}  // namespace gpuseat::test
