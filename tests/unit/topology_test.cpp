// What the drivers add to a node, and the node's cached form.
#include <gmock/gmock.h>

#include "os/files.h"
#include "support/nodes.h"
#include "topology/drivers.h"
#include "topology/node_codec.h"
#include "topology/pci_ids.h"

namespace gpuseat::test {
namespace {

using topology::Origin;

class Directory {
 public:
  Directory() : path_(sformat("{}gpuseat-unit-{}", testing::TempDir(), ::getpid())) {}
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() { os::remove_tree(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }
  void add(const std::string& folder, const std::string& name, const std::string& content) const {
    os::make_directories(path_ + "/" + folder);
    os::write_user_file(sformat("{}/{}/{}", path_, folder, name), content);
  }

 private:
  std::string path_;
};

TEST(NodeCodec, KeepsTheNodeAndRefusesEveryCut) {
  const std::string bytes = topology::encode(make_node({.threads = 2}));
  const Node node = topology::decode(bytes).value();
  EXPECT_EQ(node.cores.at(5).cpus.list(), "5,13");
  EXPECT_EQ(node.gpus.at(3).uuid, gpu_uuid(3));
  EXPECT_EQ(topology::encode(node), bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(topology::decode(bytes.substr(0, size)));
}

TEST(Drivers, ACardThatNvmlWithholdsIsUnusableUnlessAFileNamesIt) {
  const topology::DriverReports reports{
      gpu::NvmlReport{13000, {{.pci = "0000:02:00.0", .uuid = "GPU-b", .minor_number = 5}}}};
  Node live = make_node({.gpu_homes = {0, 1}});
  Node described = live;
  topology::complete_gpus(live, reports, Origin::kThisMachine);
  topology::complete_gpus(described, reports, Origin::kFile);
  EXPECT_FALSE(live.gpus[0].usable);
  EXPECT_TRUE(described.gpus[0].usable);
  EXPECT_EQ(live.gpus[1].uuid, "GPU-b");
  EXPECT_EQ(live.gpus[1].device_file, "/dev/nvidia5");
}

TEST(Drivers, TheKernelsListGivesUuidsOfCardsThatAreAwake) {
  const Directory proc;
  proc.add("0000:3B:00.0", "information",
           "Model: \t\t NVIDIA H200\nGPU UUID: \t GPU-abc\nDevice Minor: \t 3\n");
  proc.add("0000:5e:00.0", "information", "Model: \t\t Unknown\nGPU UUID: \t GPU-????\nDevice Minor: \t 0\n");
  const auto cards = gpu::read_kernel_cards(proc.path());
  ASSERT_EQ(cards.size(), 2);
  EXPECT_EQ(sformat("{} {} {} {}", cards[0].pci, cards[0].model, cards[0].uuid, cards[0].minor_number),
            "0000:3b:00.0 NVIDIA H200 GPU-abc 3");
  EXPECT_EQ(cards[1].uuid + cards[1].model, "");
}

TEST(Drivers, AmdPartitionsCountAsGpusInTheRuntimesOrder) {
  const Directory kfd;
  kfd.add("0", "properties", "cpu_cores_count 8\nsimd_count 0\n");
  kfd.add("1", "properties",
          "simd_count 152\nlocation_id 512\ndomain 0\ndrm_render_minor 128\nunique_id 7\n");
  kfd.add("2", "properties",
          "simd_count 152\nlocation_id 513\ndomain 0\ndrm_render_minor 129\nunique_id 7\n");
  kfd.add("3", "properties",
          "simd_count 304\nlocation_id 256\ndomain 0\ndrm_render_minor 130\nunique_id 255\n");
  Node node = make_node({.gpu_homes = {0, 1}, .vendor = Vendor::kAmd});
  topology::complete_gpus(node, {.amd_devices = gpu::read_amd_devices(kfd.path())}, Origin::kThisMachine);
  Strings found;
  for (const Gpu& gpu : node.gpus)
    found.push_back(sformat("{} {} {}", gpu.at.pci, gpu.runtime_order, gpu.uuid));
  EXPECT_THAT(found, testing::ElementsAre("0000:01:00.0 2 GPU-00000000000000ff", "0000:02:00.0 0 ",
                                          "0000:02:00.0 1 "));
}

TEST(PciIds, DisplayOnlyChipsAreNoGpus) {
  EXPECT_EQ(topology::gpu_vendor(0x0302, 0x10de, 0x2330), Vendor::kNvidia);
  EXPECT_EQ(topology::gpu_vendor(0x1200, 0x1002, 0x74a0), Vendor::kAmd);
  EXPECT_FALSE(topology::gpu_vendor(0x0300, 0x1a03, 0x2000));
  EXPECT_FALSE(topology::gpu_vendor(0x0300, 0x1002, 0x515e));
  EXPECT_FALSE(topology::gpu_vendor(0x0680, 0x10de, 0x22a3)) << "an NVSwitch";
}

}  // namespace
}  // namespace gpuseat::test
