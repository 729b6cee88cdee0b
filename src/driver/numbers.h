#pragma once

#include <algorithm>
#include <string_view>

/// An MPS daemon counts its own GPUs from 0, and a client whose daemon has died counts the node's. Only a
/// UUID means the same to both, but many programs read the mask as numbers. So they are shown the node's
/// numbers, and the driver is shown UUIDs.
namespace gpuseat::driver {

enum class Spelling { kNumbers, kUuids };

/// Takes the text before the separator off the front.
inline std::string_view take_piece(std::string_view& text, char separator) {
  const std::string_view piece(text.data(), std::min(text.find(separator), text.size()));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

/// Hands `write` the mask in pieces. `pairs` is as in kNumbersVariable, and an entry that it lacks stays.
void respell(std::string_view mask, std::string_view pairs, Spelling wanted, const auto& write) {
  while (!mask.empty()) {
    std::string_view entry = take_piece(mask, ',');
    for (std::string_view rest = pairs; !rest.empty();) {
      const std::string_view number = take_piece(rest, '=');
      const std::string_view uuid = take_piece(rest, ',');
      if (entry == number || entry == uuid) entry = wanted == Spelling::kNumbers ? number : uuid;
    }
    write(entry);
    if (!mask.empty()) write(",");
  }
}

}  // namespace gpuseat::driver
