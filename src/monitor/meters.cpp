#include "monitor/meters.h"

#include <chrono>

namespace gpuseat::monitor {

std::optional<double> turn_takers(const gpu::Values& values) {
  const auto processes = values[gpu::kProcesses];
  const auto clients = values[gpu::kClients];
  if (!processes || !clients) return std::nullopt;
  return *processes - *clients + std::min(*clients, 1.0);
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace gpuseat::monitor
