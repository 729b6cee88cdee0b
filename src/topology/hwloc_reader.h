#pragma once

#include <string>

#include "topology/discovery.h"
#include "topology/node.h"

/// hwloc's view as a Node. GPUs come in PCI order and are not yet numbered.
namespace gpuseat::topology {

Node read_this_machine();
Node read_xml_file(const std::string& path);

/// Of the file, or of this machine if `path` is empty.
std::string export_xml(const std::string& path, const Notes& notes);

inline constexpr const char* kTopologyRemedy = "write it again on the node with `lstopo --of xml node.xml`";

}  // namespace gpuseat::topology
