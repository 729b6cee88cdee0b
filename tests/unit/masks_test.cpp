// Every spelling of a GPU mask, read and written.
#include <gmock/gmock.h>

#include "support/scene.h"

namespace gpuseat::test {
namespace {

using testing::HasSubstr;

std::string gpus_of(const Scene& scene) {
  const Plan plan = scene.plan();
  return plan.node.gpu_labels(plan.allocation.gpus.positions());
}

std::string gpus_under(const std::string& mask) { return gpus_of({.env = "CUDA_VISIBLE_DEVICES=" + mask}); }

Node with_mig() {
  Node node = make_node({.gpu_homes = {0, 1, 1}});
  node.nvml_answered = true;
  for (const int at : {1, 2}) {
    Gpu& part = node.gpus[at];
    part.index = 1;
    part.card_uuid = gpu_uuid(1);
    part.uuid = sformat("MIG-{}234", at);
    part.part = sformat("{}/0", at + 6);
    part.card_multiprocessors = std::exchange(part.multiprocessors, 16);
  }
  return node;
}

TEST(Mask, FieldCase4NumbersAndUuids) {
  EXPECT_EQ(gpus_under("3,1"), "3,1");
  EXPECT_EQ(gpus_under(gpu_uuid(2)), "2");
  EXPECT_EQ(gpus_under("GPU-00000003,0"), "3,0");
  EXPECT_EQ(gpus_under("1,1,"), "1");
  for (const char* none : {"", "-1", "NoDevFiles"}) EXPECT_EQ(gpus_under(none), "") << none;
}

TEST(Mask, FieldCase4AnInvalidEntryEndsTheList) {
  const Scene scene{.env = "CUDA_VISIBLE_DEVICES=0,2,7,1"};
  EXPECT_EQ(gpus_of(scene), "0,2");
  EXPECT_THAT(scene.warnings(), HasSubstr("'7' names no GPU"));
  EXPECT_EQ(gpus_under("0,-1,1"), "0");
  EXPECT_THAT(Scene{.env = "CUDA_VISIBLE_DEVICES=7"}.error(), HasSubstr("names no GPU"));
}

TEST(Mask, FieldCase4MigInstances) {
  EXPECT_EQ(gpus_of({with_mig(), "CUDA_VISIBLE_DEVICES=MIG-2234"}), "1:8/0");
  const std::string older = "MIG-" + gpu_uuid(1) + "/7/0";
  EXPECT_EQ(gpus_of({with_mig(), "CUDA_VISIBLE_DEVICES=" + older}), "1:7/0");
  EXPECT_EQ((Scene{with_mig(), "CUDA_VISIBLE_DEVICES=" + older}.mask()), older);
  EXPECT_EQ((Scene{with_mig(), "", "gpus=1 local-rank=1 local-size=2"}.mask()), "MIG-2234");
  EXPECT_THAT((Scene{with_mig(), "", "gpus-per-rank=2"}.error()), HasSubstr("only one MIG instance"));
  EXPECT_THAT((Scene{with_mig(), "", "gpu-ids=index"}.error()), HasSubstr("has no number"));
}

TEST(Mask, FieldCase4TheInheritedSpellingIsKept) {
  const std::string second = "local-rank=1 local-size=2";
  EXPECT_EQ((Scene{.flags = second}.mask()), "2,3");
  EXPECT_EQ((Scene{.env = "CUDA_VISIBLE_DEVICES=1,3", .flags = second}.mask()), "3");
  EXPECT_EQ((Scene{.env = "CUDA_VISIBLE_DEVICES=GPU-00000001,GPU-00000003", .flags = second}.mask()),
            "GPU-00000003");
  EXPECT_EQ((Scene{.env = "CUDA_VISIBLE_DEVICES=GPU-00000003", .flags = "gpu-ids=index"}.mask()), "3");
  EXPECT_EQ((Scene{.env = "CUDA_VISIBLE_DEVICES=3", .flags = "gpu-ids=uuid"}.mask()), gpu_uuid(3));
}

TEST(Mask, FieldCase2NumbersCountWhatTheCgroupLetsThrough) {
  const Scene scene{.env = "CUDA_VISIBLE_DEVICES=0", .devices = "--yy"};
  EXPECT_EQ(scene.mask(), "0");
  EXPECT_EQ(scene.program_environment().get("GPUSEAT_SEAT_GPUS"), "2");
  EXPECT_EQ(scene.program_environment().get("GPUSEAT_SEAT_UUIDS"), gpu_uuid(2));
  EXPECT_EQ((Scene{.flags = "gpus=3", .devices = "--yy"}.mask()), "1");
}

TEST(Mask, FieldCase3NumbersAreInPciOrder) {
  EXPECT_EQ(Scene{}.program_environment().get("CUDA_DEVICE_ORDER"), "PCI_BUS_ID");
  Scene scene{.env = "CUDA_VISIBLE_DEVICES=0"};
  EXPECT_EQ(scene.warnings(), "");
  scene.node.gpus[0].device_id = 0x15f8;
  EXPECT_THAT(scene.warnings(), HasSubstr("ambiguous among unlike cards"));
  scene.env += " CUDA_DEVICE_ORDER=PCI_BUS_ID";
  EXPECT_EQ(scene.warnings(), "");
}

TEST(Mask, FieldCase5AmdMasksStack) {
  const Node node = make_node({.gpu_homes = {0, 0, 0, 0, 1, 1, 1, 1}, .vendor = Vendor::kAmd});
  const Scene stacked{node, "ROCR_VISIBLE_DEVICES=0,3,4,7 HIP_VISIBLE_DEVICES=0,1",
                      "local-rank=1 local-size=2"};
  EXPECT_EQ(gpus_of(stacked), "0,3");
  EXPECT_EQ(stacked.program_environment().get("ROCR_VISIBLE_DEVICES"), "3");
  EXPECT_FALSE(stacked.program_environment().has("HIP_VISIBLE_DEVICES"));
  EXPECT_THAT((Scene{node, "ROCR_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES=1"}.error()),
              HasSubstr("ROCR_VISIBLE_DEVICES alone"));

  const Scene mirrored{node,
                       "SLURM_JOB_ID=1 ROCR_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES=1 GPU_DEVICE_ORDINAL=1"};
  EXPECT_EQ(gpus_of(mirrored), "1");
  EXPECT_FALSE(mirrored.program_environment().has("CUDA_VISIBLE_DEVICES"));
  EXPECT_FALSE(mirrored.program_environment().has("GPU_DEVICE_ORDINAL"));
}

TEST(Mask, IntelCardsAndTiles) {
  Node node = make_node({.gpu_homes = {0, 1}, .vendor = Vendor::kIntel});
  for (Gpu& gpu : node.gpus) gpu.device_id = 0x0bd5;
  const auto mask = [&](const std::string& env) {
    return Scene{node, env, "local-rank=1 local-size=2"}.program_environment().get("ZE_AFFINITY_MASK");
  };
  EXPECT_EQ(mask(""), "2,3");
  EXPECT_EQ(mask("ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"), "1");
  EXPECT_EQ(mask("ZE_AFFINITY_MASK=0.0,0.1"), "0.1");
  EXPECT_EQ(mask("ZE_FLAT_DEVICE_HIERARCHY=FLAT"), "2,3");
}

TEST(Mask, FieldCase7ThreeVisibilities) {
  const auto mask = [](const std::string& visible) {
    return Scene{.env = "CUDA_VISIBLE_DEVICES=0,1,2", .flags = "local-rank=1 local-size=3 visible=" + visible}
        .mask();
  };
  EXPECT_EQ(mask("own"), "1");
  EXPECT_EQ(mask("all"), "1,0,2");
  EXPECT_EQ(mask("keep"), "0,1,2");
}

TEST(Mask, AUuidThatAFileCannotPlaceIsStillDealt) {
  Scene scene{.env = "CUDA_VISIBLE_DEVICES=GPU-aa,GPU-bb", .flags = "local-rank=1 local-size=2"};
  for (Gpu& gpu : scene.node.gpus) gpu.uuid.clear();
  EXPECT_EQ(scene.mask(), "GPU-bb");
  EXPECT_THAT(scene.warnings(), HasSubstr("does not say where"));
}

TEST(Mask, OneVendorAndDiscreteCardsFirst) {
  Node node = make_node({.gpu_homes = {0, 0, 1}});
  for (const int at : {0, 1}) {
    node.gpus[at].vendor = Vendor::kAmd;
    node.gpus[at].integrated = true;
  }
  EXPECT_EQ(gpus_of({node}), "2");
  EXPECT_EQ(gpus_of({node, "", "vendor=amd"}), "0,1");
}

}  // namespace
}  // namespace gpuseat::test
