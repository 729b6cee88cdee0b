#include "topology/pci_ids.h"

#include <array>

namespace gpuseat::topology {
namespace {

constexpr unsigned kNvidiaId = 0x10de;
constexpr unsigned kAmdId = 0x1002;
constexpr unsigned kIntelId = 0x8086;
constexpr unsigned kDisplayClass = 0x03;
constexpr unsigned kAcceleratorClass = 0x1200;

struct Generation {
  int first_id;
  int last_id;
  int capability_major;
};

constexpr std::array kGenerations = {
    Generation{0x06c0, 0x06df, 2},   // Fermi
    Generation{0x1080, 0x109f, 2},   //
    Generation{0x1000, 0x103f, 3},   // Kepler
    Generation{0x1340, 0x143f, 5},   // Maxwell
    Generation{0x17c0, 0x17ff, 5},   //
    Generation{0x15f0, 0x15ff, 6},   // Pascal
    Generation{0x1b00, 0x1d7f, 6},   //
    Generation{0x1d80, 0x1fff, 7},   // Volta, Turing
    Generation{0x2180, 0x21ff, 7},   //
    Generation{0x2080, 0x20ff, 8},   // Ampere, Ada
    Generation{0x2200, 0x22bf, 8},   //
    Generation{0x2400, 0x28ff, 8},   //
    Generation{0x2300, 0x237f, 9},   // Hopper
    Generation{0x2900, 0x29ff, 10},  // Blackwell
    Generation{0x3180, 0x31ff, 10},  //
    Generation{0x2b80, 0x2f7f, 12},  //
};

/// H100 SXM, H100 NVL, H200, H200 NVL and the two GH200s.
constexpr std::array kHopperWith132 = {0x2330, 0x2321, 0x2335, 0x233b, 0x2342, 0x2348};
constexpr int kH100Pcie = 0x2331;

/// The graphics parts of Ryzen processors.
constexpr std::array kAmdIntegrated = {0x1114, 0x13c0, 0x1506, 0x150e, 0x1586, 0x15bf, 0x15c8, 0x15d8, 0x15dd,
                                       0x15e7, 0x1636, 0x1638, 0x163f, 0x164c, 0x164e, 0x1681, 0x1900};
/// Data Center GPU Max 1550 and its variants.
constexpr std::array kIntelTwoTiles = {0x0b69, 0x0bd4, 0x0bd5, 0x0bd6};

template <std::size_t Size>
bool lists(const std::array<int, Size>& ids, int id) {
  return std::find(ids.begin(), ids.end(), id) != ids.end();
}

}  // namespace

std::optional<Vendor> gpu_vendor(unsigned pci_class, unsigned vendor_id, unsigned device_id) {
  const bool display = pci_class >> 8U == kDisplayClass;
  if (vendor_id == kNvidiaId && display) return Vendor::kNvidia;
  if (vendor_id == kIntelId && display) return Vendor::kIntel;
  const bool server_console = device_id >= 0x4000 && device_id < 0x6000;  // Rage, ES1000 and their time
  if (vendor_id == kAmdId && (display || pci_class == kAcceleratorClass) && !server_console)
    return Vendor::kAmd;
  return std::nullopt;
}

bool is_integrated(const Gpu& gpu) {
  if (gpu.vendor == Vendor::kIntel) return gpu.at.pci == "0000:00:02.0";
  return gpu.vendor == Vendor::kAmd && lists(kAmdIntegrated, gpu.device_id);
}

void identify_by_device_id(Gpu& gpu) {
  if (gpu.vendor != Vendor::kNvidia) return;
  for (const Generation& generation : kGenerations) {
    if (gpu.capability_major == 0 && gpu.device_id >= generation.first_id &&
        gpu.device_id <= generation.last_id) {
      gpu.capability_major = generation.capability_major;
    }
  }
  if (gpu.multiprocessors != 0) return;
  if (lists(kHopperWith132, gpu.device_id)) gpu.multiprocessors = 132;
  if (gpu.device_id == kH100Pcie) gpu.multiprocessors = 114;
}

int intel_tiles(const Gpu& gpu) {
  return gpu.vendor == Vendor::kIntel && lists(kIntelTwoTiles, gpu.device_id) ? 2 : 1;
}

}  // namespace gpuseat::topology
