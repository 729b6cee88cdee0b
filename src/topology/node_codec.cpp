#include "topology/node_codec.h"

#include "topology/node_members.h"

namespace gpuseat::topology {

std::string encode(Node node) { return archive::encode(std::move(node)); }

std::optional<Node> decode(std::string_view bytes) { return archive::decode<Node>(bytes); }

}  // namespace gpuseat::topology
