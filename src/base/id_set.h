#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuseat {

/// A set of the kernel's CPU or NUMA node numbers.
class IdSet {
 public:
  static constexpr int kLimit = 16384;

  IdSet() = default;
  static IdSet range(int first, int last);
  /// From "0-3,8". Nothing when the text is no such list or passes kLimit.
  static std::optional<IdSet> from_list(std::string_view text);
  /// From "0xff00", as Slurm writes a binding.
  static std::optional<IdSet> from_hex(std::string_view text);
  /// From bits in the layout of the kernel's masks.
  static IdSet from_words(std::vector<std::uint64_t> words);

  void add(int id);
  [[nodiscard]] bool has(int id) const;
  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] int count() const;
  /// The lowest number, or -1.
  [[nodiscard]] int first() const;
  [[nodiscard]] bool intersects(const IdSet& other) const;
  [[nodiscard]] bool includes(const IdSet& other) const;
  [[nodiscard]] std::vector<int> ids() const;
  [[nodiscard]] const std::vector<std::uint64_t>& words() const { return words_; }
  [[nodiscard]] std::string list() const;
  [[nodiscard]] std::string hex() const;

  IdSet& operator|=(const IdSet& other);
  IdSet operator&(const IdSet& other) const;
  IdSet operator-(const IdSet& other) const;
  bool operator==(const IdSet& other) const = default;

 private:
  std::vector<std::uint64_t> words_;  // never ends in a zero, so that equal sets compare equal
};

}  // namespace gpuseat
