#include "topology/node_codec.h"

#include <cstring>
#include <type_traits>

namespace gpuseat::topology {
namespace {

// Structured bindings name every member, so a new one that is not listed here does not compile.
void members(auto& archive, Core& core) {
  auto& [cpus, package, numa, cache] = core;
  archive(cpus, package, numa, cache);
}

void members(auto& archive, Attachment& at) {
  auto& [pci, near_cpus, bridges] = at;
  archive(pci, near_cpus, bridges);
}

void members(auto& archive, Gpu& gpu) {
  auto& [index, vendor, at, uuid, model, id, integrated, usable, file, order, major, sms, mode, part, card,
         card_sms] = gpu;
  archive(index, vendor, at, uuid, model, id, integrated, usable, file, order, major, sms, mode, part, card,
          card_sms);
}

void members(auto& archive, Nic& nic) {
  auto& [name, at, port] = nic;
  archive(name, at, port);
}

void members(auto& archive, Node& node) {
  auto& [cores, gpus, nics, numa_ids, distances, cuda_version, nvml_answered, warnings] = node;
  archive(cores, gpus, nics, numa_ids, distances, cuda_version, nvml_answered, warnings);
}

/// Walks a value. `Transfer` copies each scalar out of it or into it.
template <typename Transfer>
struct Archive {
  Transfer transfer;

  void operator()(auto&... values) { (visit(values), ...); }

  void visit(IdSet& set) {
    std::vector<std::uint64_t> words = set.words();
    visit(words);
    set = IdSet::from_words(std::move(words));
  }

  template <typename Value>
  void visit(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      transfer(&value, sizeof(value));
    } else if constexpr (requires { value.resize(0); }) {
      auto size = static_cast<std::uint32_t>(value.size());
      visit(size);
      value.resize(size);
      for (auto& item : value) visit(item);
    } else {
      members(*this, value);
    }
  }
};

template <typename Transfer>
void walk(Node& node, Transfer transfer) {
  Archive<Transfer>{transfer}.visit(node);
}

std::string checksum(std::string_view bytes) {
  return sformat("{:016x}", std::hash<std::string_view>()(bytes));
}

}  // namespace

std::string encode(Node node) {
  std::string bytes;
  walk(node, [&](const void* from, std::size_t size) { bytes.append(static_cast<const char*>(from), size); });
  return checksum(bytes) + bytes;
}

std::optional<Node> decode(std::string_view bytes) {
  const std::string_view sum = bytes.substr(0, 16);
  bytes.remove_prefix(sum.size());
  if (sum != checksum(bytes)) return std::nullopt;
  Node node;
  walk(node,
       [&](void* to, std::size_t size) { bytes.remove_prefix(bytes.copy(static_cast<char*>(to), size)); });
  return node;
}

}  // namespace gpuseat::topology
