#pragma once

#include <string>

namespace gpuseat::topology {

/// XML of hwloc's format 3 in format 2, which every hwloc reads. Text in another format stays as it is.
/// Expects hwloc's own layout, with a line to a tag.
std::string in_format_2(const std::string& xml);

}  // namespace gpuseat::topology
