#include "ledger/tally.h"

#include <fcntl.h>
#include <unistd.h>

#include "ledger/ledger.h"
#include "os/files.h"

namespace gpuseat::ledger {
namespace {

constexpr int kMostTallyTries = 20;

/// It counts for the file's owner.
std::optional<std::pair<uid_t, RecentUse>> tally_named(const std::string& directory,
                                                       const std::string& name) {
  const Strings fields = split(name.substr(kTallyPrefix.size()), '-');
  struct stat status {};
  if (fields.size() != 3 || ::lstat(sformat("{}/{}", directory, name).c_str(), &status) != 0)
    return std::nullopt;
  const auto number = [&](int field) { return static_cast<double>(to_uint64(fields[field]).value_or(0)); };
  return std::pair(status.st_uid, RecentUse{number(1) / 1e3, number(0)});
}

}  // namespace

std::map<uid_t, RecentUse> read_tallies(const std::string& directory, const Strings& names) {
  std::map<uid_t, RecentUse> tallies;
  for (const std::string& name : names) {
    if (const auto tally = tally_named(directory, name)) tallies[tally->first] += tally->second;
  }
  return tallies;
}

void add_to_tally(const std::string& directory, const RecentUse& more) {
  const auto path_for = [&](const RecentUse& use) {
    return sformat("{}/{}{:.0f}-{:.0f}-{}", directory, kTallyPrefix, use.at, use.gpu_seconds * 1e3,
                   random_id());
  };
  // Another of the user's guards may rename it first.
  for (int tries = 0, seen = 1; seen > 0 && tries < kMostTallyTries; ++tries) {
    seen = 0;
    for (const std::string& name : os::list_directory(directory, kTallyPrefix)) {
      const std::string path = sformat("{}/{}", directory, name);
      auto tally = tally_named(directory, name);
      if (tally && tally->first != ::geteuid()) continue;
      if (tally && ::rename(path.c_str(), path_for(tally->second += more).c_str()) == 0) return;
      ++seen;
    }
  }
  // Cleaners of old files leave a sticky one alone.
  ::fchmod(os::Descriptor::open(path_for(more), O_WRONLY | O_CREAT | O_EXCL).get(), S_ISVTX | 0644);
}

}  // namespace gpuseat::ledger
