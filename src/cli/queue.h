#pragma once

#include "cli/command.h"

/// What the `queue` commands share.
namespace gpuseat::cli {

/// Of the seating options they take only those that name the settings files.
inline constexpr std::string_view kSettingsFiles = "config site";

/// What follows the command's name besides options, in lower case.
inline Strings queue_words(const Invocation& call) {
  Strings all;
  for (const Strings* some : {&call.files, &call.operands}) {
    for (const std::string& word : *some) all.push_back(lower(word));
  }
  return all;
}

}  // namespace gpuseat::cli
