#pragma once

#include <algorithm>
#include <string_view>

/// The lists in the fields of tables, whose entries are separated by spaces.
namespace gpuseat {

template <typename Test>
bool any_entry(std::string_view list, Test test) {
  while (!list.empty()) {
    const std::size_t end = std::min(list.find(' '), list.size());
    if (test(list.substr(0, end))) return true;
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return false;
}

/// An entry may begin or end with *, which stands for any text.
inline bool fits_entry(std::string_view entry, std::string_view word) {
  if (entry.ends_with('*')) return word.starts_with(entry.substr(0, entry.size() - 1));
  return entry.starts_with('*') ? word.ends_with(entry.substr(1)) : word == entry;
}

inline bool is_listed(std::string_view list, std::string_view word) {
  return any_entry(list, [&](std::string_view entry) { return fits_entry(entry, word); });
}

inline std::string_view without_directory(std::string_view word) { return word.substr(word.rfind('/') + 1); }

}  // namespace gpuseat
