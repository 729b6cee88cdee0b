#pragma once

#include <functional>

#include "measure/bench.h"

namespace gpuseat::measure {

/// In GB/s.
struct Rates {
  double to_device = 0;
  double to_host = 0;
};

struct Route {
  std::optional<int> numa;  ///< absent for each GPU's own seat
  std::optional<int> gpu;   ///< a position in Node::gpus; absent for all at once
  bool near = false;
  Rates rates;
};

/// Two GPUs that together get much less than each alone.
struct SharedLink {
  Ints gpus;
  double apart = 0;
  double together = 0;
};

struct Bandwidth {
  Node node;
  std::vector<Route> routes;
  std::vector<SharedLink> shared_links;
};

/// `rate_of` measures what these ranks get at once; rank i is on `gpus[i]`.
std::vector<SharedLink> find_shared_links(const Ints& gpus,
                                          const std::function<double(const Ints& ranks)>& rate_of);

Bandwidth measure_bandwidth(const BenchOptions& request);

}  // namespace gpuseat::measure
