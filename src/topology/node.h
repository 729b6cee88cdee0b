#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/id_set.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/warning.h"
#include "gpu/nvidia.h"

namespace gpuseat {

enum class Vendor { kNvidia, kAmd, kIntel };
std::string_view vendor_name(Vendor vendor);

struct Core {
  IdSet cpus;  ///< its hardware threads, in the kernel's numbers
  int package = 0;
  int numa = 0;   ///< the kernel's number of its memory, which is never a node without CPUs
  int cache = 0;  ///< which last-level cache it shares
};

/// Where a PCI device hangs.
struct Attachment {
  std::string pci;
  IdSet near_cpus;
  Ints bridges;  ///< from the host bridge down; a longer common start means closer devices
};

/// What a rank can be given: a card, or a part of one. Zero and empty text stand for unknown.
struct Gpu {
  int index = -1;  ///< in PCI order; MIG instances have their card's; -1 for a UUID that cannot be placed
  Vendor vendor = Vendor::kNvidia;
  Attachment at;
  std::string uuid;
  std::string model;
  int device_id = 0;
  bool integrated = false;
  bool usable = true;  ///< false when the driver answers and does not offer it
  std::string device_file;
  int runtime_order = 0;  ///< masks count a vendor's GPUs in this order
  int capability_major = 0;
  int multiprocessors = 0;
  gpu::ComputeMode mode = gpu::ComputeMode::kShared;
  std::string part;  ///< "GI/CI" of a MIG instance, or the number of an Intel tile
  std::string card_uuid;
  int card_multiprocessors = 0;
  std::optional<IdSet> verified_shares;  ///< by `gpuseat bench shares`, where it has run

  [[nodiscard]] bool is_mig() const { return uuid.starts_with("MIG-"); }
  /// "3", or "3:1/0" for a part, in messages and tables.
  [[nodiscard]] std::string label() const;
};

struct Nic {
  std::string name;
  Attachment at;
  int port = 0;  ///< its first active port
};

/// A machine as a plain value, whatever part of it the job owns.
struct Node {
  std::vector<Core> cores;  ///< neighbours in the machine are neighbours here
  std::vector<Gpu> gpus;    ///< in PCI order
  std::vector<Nic> nics;
  Ints numa_ids;        ///< the rows and columns of numa_distances
  Ints numa_distances;  ///< relative latencies, row by row; empty when unknown
  int cuda_version = 0;
  std::string driver_version;
  bool nvml_answered = false;
  Warnings warnings;

  [[nodiscard]] IdSet cpus() const;
  [[nodiscard]] int cores_touching(const IdSet& cpus) const;
  [[nodiscard]] int numa_distance(int from, int to) const;
  /// "0,1" for positions in `gpus`.
  [[nodiscard]] std::string gpu_labels(const Ints& positions) const;
};

/// How many PCI bridges two devices have in common.
int shared_bridges(const Attachment& one, const Attachment& other);

}  // namespace gpuseat
