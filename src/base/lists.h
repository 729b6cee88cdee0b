#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

namespace gpuseat {

using Ints = std::vector<int>;

/// A container's size as an int: ranks, cores and GPUs are counted and indexed in ints.
template <typename Container>
int length(const Container& items) {
  return static_cast<int>(items.size());
}

/// Where a value stands in a list, or -1.
template <typename Item>
int position(const std::vector<Item>& items, const Item& value) {
  const auto found = std::find(items.begin(), items.end(), value);
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

template <typename Item>
bool holds(const std::vector<Item>& items, const Item& value) {
  return position(items, value) >= 0;
}

/// Where a value stands in a list, after adding it if it was not there.
template <typename Item>
int intern(std::vector<Item>& items, const Item& value) {
  const int found = position(items, value);
  if (found >= 0) return found;
  items.push_back(value);
  return length(items) - 1;
}

template <typename Item, typename Predicate>
std::vector<Item> filtered(std::vector<Item> items, Predicate keep) {
  std::erase_if(items, [&](const Item& item) { return !keep(item); });
  return items;
}

/// Those of `some` that are among `others`.
template <typename Item>
std::vector<Item> common(const std::vector<Item>& some, const std::vector<Item>& others) {
  return filtered(some, [&](const Item& item) { return holds(others, item); });
}

template <typename Item>
std::vector<Item> without(const std::vector<Item>& some, const std::vector<Item>& others) {
  return filtered(some, [&](const Item& item) { return !holds(others, item); });
}

template <typename Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

/// 0, 1, ... count - 1.
inline Ints first_numbers(int count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

inline int divide_up(int amount, int parts) { return (amount + parts - 1) / parts; }

}  // namespace gpuseat
