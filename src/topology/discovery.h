#pragma once

#include <string>

#include "base/environment.h"
#include "os/runtime_directory.h"
#include "topology/node.h"

namespace gpuseat::topology {

struct TopologySource {
  std::string file;         ///< hwloc XML; empty for this machine
  bool ask_drivers = true;  ///< false when the file stands for some other machine
};

/// Reads the node in a child process, so that neither a fault in hwloc or a driver, nor the threads and
/// descriptors that they leave, reach the process that becomes the user's program.
Node discover(const TopologySource& source);

/// discover(), through a cache that lasts a minute and never passes from one job to the next.
Node discover_cached(const TopologySource& source, const os::RuntimeDirectory& runtime,
                     const Environment& env, const std::string& job);

using Notes = std::vector<std::pair<std::string, std::string>>;

/// hwloc's XML without serial numbers, network addresses and names, with notes whose names begin with
/// "gpuseat".
std::string describe_as_xml(const TopologySource& source, const Notes& notes);

}  // namespace gpuseat::topology
