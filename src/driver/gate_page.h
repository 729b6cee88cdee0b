#pragma once

#include "driver/page.h"

/// What the library shares with the guard of a reservation that may be parked.
namespace gpuseat::driver {

struct GatedProcess {
  std::atomic<std::int32_t> pid;
  std::atomic<bool> is_unmovable;  ///< it has asked for managed or shared memory
};

/// Starts as zeros. A call sets `used` and then reads `closed`, and the guard does the reverse. So either the
/// call waits here, or the guard knows of it.
struct GatePage {
  std::atomic<std::uint64_t> token;
  std::atomic<bool> watches_use;
  std::atomic<bool> used;
  std::atomic<bool> closed;
  Wakeup opened;
  std::array<GatedProcess, 256> processes;  ///< that have started CUDA through the library
};

}  // namespace gpuseat::driver
