#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>

#include "base/id_set.h"
#include "base/text.h"

/// Values as bytes that only the same build reads. A struct takes part through `members(archive, value)` in
/// its own namespace, which hands each member to the archive.
namespace gpuseat::archive {

/// Walks a value. `Transfer` copies each scalar out of it or into it.
template <typename Transfer>
struct Walker {
  Transfer transfer;

  void operator()(auto&... values) { (visit(values), ...); }

  void visit(IdSet& set) {
    std::vector<std::uint64_t> words = set.words();
    visit(words);
    set = IdSet::from_words(std::move(words));
  }

  void visit(std::string& text) {
    auto size = static_cast<std::uint32_t>(text.size());
    visit(size);
    text.resize(size);
    transfer(text.data(), size);
  }

  template <typename Value>
  void visit(std::optional<Value>& value) {
    bool present = value.has_value();
    visit(present);
    if (present) visit(value ? *value : value.emplace());
  }

  template <typename Value>
  void visit(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      transfer(&value, sizeof(value));
    } else if constexpr (requires { value.begin(); }) {
      if constexpr (requires { value.resize(0); }) {
        auto size = static_cast<std::uint32_t>(value.size());
        visit(size);
        value.resize(size);
      }
      for (auto& item : value) visit(item);
    } else {
      members(*this, value);
    }
  }
};

inline std::string checksum(std::string_view bytes) {
  return sformat("{:016x}", std::hash<std::string_view>()(bytes));
}

template <typename Value>
std::string encode(Value value) {
  std::string bytes;
  const auto write = [&](const void* from, std::size_t size) {
    bytes.append(static_cast<const char*>(from), size);
  };
  Walker<decltype(write)>{write}.visit(value);
  return checksum(bytes) + bytes;
}

/// Nothing for bytes that are cut or damaged.
template <typename Value>
std::optional<Value> decode(std::string_view bytes) {
  const std::string_view sum = bytes.substr(0, 16);
  bytes.remove_prefix(sum.size());
  if (sum != checksum(bytes)) return std::nullopt;
  Value value;
  const auto read = [&](void* to, std::size_t size) {
    bytes.remove_prefix(bytes.copy(static_cast<char*>(to), size));
  };
  Walker<decltype(read)>{read}.visit(value);
  return value;
}

}  // namespace gpuseat::archive
