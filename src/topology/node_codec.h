#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "topology/node.h"

/// A Node as bytes that load in microseconds. Only the build that wrote them reads them.
namespace gpuseat::topology {

std::string encode(Node node);
/// Nothing for bytes that are cut or damaged.
std::optional<Node> decode(std::string_view bytes);

}  // namespace gpuseat::topology
