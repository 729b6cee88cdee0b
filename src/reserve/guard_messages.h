#pragma once

#include "base/id_set.h"
#include "base/text.h"

/// What a guard and the process that started it tell each other.
namespace gpuseat::reserve {

/// From a guard, once it has its cards or has failed to get them, and after kTakeMore.
struct Answer {
  std::string refusal;
  std::string id;
  Strings cards;
  IdSet cpus;
  bool is_cancelled = false;
  std::optional<uid_t> administrator = {};  ///< who has cancelled it
};

void members(auto& archive, Answer& answer) {
  auto& [refusal, id, cards, cpus, is_cancelled, administrator] = answer;
  archive(refusal, id, cards, cpus, is_cancelled, administrator);
}

/// From a guard, before it signals the program: a status of 0 then no longer means that the work is done.
inline constexpr std::string_view kNotice = "cut short";

/// To a guard. Any other message names a card to give back.
inline constexpr std::string_view kTakeMore = "take more";
inline constexpr std::string_view kRelease = "release";

}  // namespace gpuseat::reserve
