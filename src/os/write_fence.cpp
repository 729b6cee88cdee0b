#include "os/write_fence.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <future>

#include "base/error.h"
#include "os/files.h"

namespace gpuseat::os {
namespace {

// From linux/landlock.h, which the distributions that packages are built on do not have.
constexpr long kCreateRuleset = 444;
constexpr long kAddRule = 445;
constexpr long kRestrictSelf = 446;
constexpr int kRulePathBeneath = 1;
constexpr std::uint64_t kFileRights = 0x4002;  // WRITE_FILE and TRUNCATE
constexpr std::uint64_t kAllRights = 0x7ff2;   // those, REMOVE_*, MAKE_* and REFER

struct [[gnu::packed]] PathBeneath {
  std::uint64_t rights;
  std::int32_t descriptor;
};

int new_ruleset() { return static_cast<int>(::syscall(kCreateRuleset, &kAllRights, sizeof kAllRights, 0)); }

}  // namespace

WriteFence::WriteFence(const Strings& writable) : ruleset_(new_ruleset()) {
  for (const std::string& path : writable) {
    const auto status = file_status(path);
    if (!status) continue;
    const Descriptor place = Descriptor::open(path, O_PATH);
    const PathBeneath rule{S_ISDIR(status->st_mode) ? kAllRights : kFileRights, place.get()};
    ::syscall(kAddRule, ruleset_.get(), kRulePathBeneath, &rule, 0);
  }
}

void WriteFence::behind(const std::function<void()>& body) const {
  // A restriction cannot be lifted, but it binds only the thread that asks for it.
  std::async(std::launch::async, [&] {
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || ::syscall(kRestrictSelf, ruleset_.get(), 0) != 0) {
      throw Error("cannot keep the program from writing to your files: " + errno_text(errno),
                  "start gpuseat outside of other sandboxes");
    }
    body();
  }).get();
}

}  // namespace gpuseat::os
