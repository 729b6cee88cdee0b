#include "monitor/meters.h"

namespace gpuseat::monitor {

std::optional<double> turn_takers(const gpu::Values& values) {
  const auto processes = values[gpu::kProcesses];
  const auto clients = values[gpu::kClients];
  if (!processes || !clients) return std::nullopt;
  return *processes - *clients + std::min(*clients, 1.0);
}

}  // namespace gpuseat::monitor
