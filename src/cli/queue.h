#pragma once

#include <functional>

#include "cli/command.h"
#include "reserve/outsiders.h"

namespace gpuseat::jobs {
class JobStore;
}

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

/// On the cards that this call could be given.
reserve::Outsiders outsiders_here(const Invocation& call, const ledger::Entries& requests);

/// Throws for a user without a home.
jobs::JobStore own_store(const Environment& env);

/// The ids that a word in lower case stands for: an id, all jobs with that name, or the one id that begins
/// so. It is looked for among the user's jobs, if there is a store, and `requests`. Throws if it begins
/// several.
Strings ids_named(const std::string& word, const jobs::JobStore* store,
                  const std::function<Strings()>& requests);
/// Likewise for jobs alone. Throws for a word that stands for none.
Strings named_jobs(const jobs::JobStore& store, const Strings& given);

}  // namespace gpuseat::cli
