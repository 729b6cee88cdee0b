#include "topology/hwloc_format.h"

#include <array>
#include <functional>

#include "base/text.h"

namespace gpuseat::topology {
namespace {

void rewrite_attribute(std::string& tag, std::string_view name,
                       const std::function<std::string(const std::string&)>& rewritten) {
  const std::string head = sformat(" {}=\"", name);
  const std::size_t start = tag.find(head);
  if (start == std::string::npos) return;
  const std::size_t first = start + head.size();
  const std::size_t size = tag.find('"', first) - first;
  tag.replace(first, size, rewritten(tag.substr(first, size)));
}

/// Format 3 has a bit for each thing that a device is, and format 2 the number of one.
std::string one_device_type(const std::string& bits) {
  // OpenFabrics, network, DMA, co-processor and GPU, in the order in which they count; the rest is storage.
  constexpr std::array<std::pair<unsigned, int>, 5> kTypes{{{32, 3}, {16, 2}, {64, 4}, {8, 5}, {4, 1}}};
  for (const auto& [bit, type] : kTypes) {
    if ((to_uint64(bits).value_or(0) & bit) != 0) return std::to_string(type);
  }
  return "0";
}

/// Format 2 counts hops as latency.
std::string without_hops(const std::string& kind) {
  constexpr std::uint64_t kHops = 32;
  constexpr std::uint64_t kLatency = 4;
  const std::uint64_t bits = to_uint64(kind).value_or(0);
  return std::to_string((bits & kHops) == 0 ? bits : (bits & ~kHops) | kLatency);
}

}  // namespace

std::string in_format_2(const std::string& xml) {
  if (!xml.starts_with("<topology version=\"3.")) return xml;
  std::string text = "<topology version=\"2.0\">\n";
  int depth = 0;
  bool in_distances = false;
  for (std::string& line : split(xml, '\n')) {
    if (line.starts_with("<object")) {
      rewrite_attribute(line, "osdev_type", one_device_type);
      depth += line.ends_with("/>") ? 0 : 1;
    } else if (line.starts_with("<distances2 ")) {
      rewrite_attribute(line, "kind", without_hops);
      in_distances = true;
    } else if (depth == 0 && !in_distances) {
      continue;  // what else stands beside the machine is new in format 3, or of no use for seating
    }
    text += line + "\n";
    if (line.starts_with("</object")) --depth;
    if (line.starts_with("</distances2>")) in_distances = false;
  }
  return text + "</topology>\n";
}

}  // namespace gpuseat::topology
