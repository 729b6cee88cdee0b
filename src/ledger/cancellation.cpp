#include "ledger/cancellation.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/files.h"

namespace gpuseat::ledger {
namespace {

constexpr std::string_view kNoticePrefix = "gpuseat-cancel-";

std::string notice_path(const Ledger& ledger, const std::string& id) {
  return sformat("{}/{}{}", ledger.path(), kNoticePrefix, id);
}

}  // namespace

Cancellation::Cancellation(const Ledger& ledger, const Entry& request)
    : path_(notice_path(ledger, request.id)) {
  const bool is_root = ::geteuid() == 0;
  if (!is_root && !(request.admin_group && holds(own_groups(), *request.admin_group))) {
    throw Error(sformat("request {} is another user's (uid {})", request.id, request.user),
                "ask them, or an administrator");
  }
  if (!request.guarded)
    throw Error(sformat("the guard of request {} was killed", request.id),
                sformat("have its owner or root end its program, process {}", request.process.pid));
  ::unlink(path_.c_str());
  const os::Descriptor notice = os::Descriptor::open(path_, O_WRONLY | O_CREAT | O_EXCL);
  const gid_t group = is_root ? ::getegid() : request.admin_group.value();
  if ((!notice || ::fchown(notice.get(), ::geteuid(), group) != 0) && !canceller_of(ledger, request))
    throw Error(sformat("cannot make {}: {}", quoted(path_), errno_text(errno)),
                "have root cancel the request");
}

Cancellation::~Cancellation() { ::unlink(path_.c_str()); }

Strings ids_with_notice(const Ledger& ledger) {
  Strings ids = os::list_directory(ledger.path(), kNoticePrefix);
  for (std::string& id : ids) id.erase(0, kNoticePrefix.size());
  return ids;
}

std::optional<uid_t> canceller_of(const Ledger& ledger, const Entry& request) {
  struct stat notice {};
  // A link to somebody's file shows no right, and nor does a notice from before the request was queued again.
  if (::lstat(notice_path(ledger, request.id).c_str(), &notice) != 0 || !S_ISREG(notice.st_mode) ||
      notice.st_nlink != 1 ||
      static_cast<double>(notice.st_mtime) + 2 < boot_time() + static_cast<double>(request.arrival) / 1e9)
    return std::nullopt;
  return notice.st_uid == 0 || notice.st_gid == request.admin_group ? std::optional(notice.st_uid)
                                                                    : std::nullopt;
}

std::vector<gid_t> own_groups() {
  std::vector<gid_t> groups(std::max(::getgroups(0, nullptr), 0));
  groups.resize(std::max(::getgroups(length(groups), groups.data()), 0));
  groups.push_back(::getegid());
  return groups;
}

}  // namespace gpuseat::ledger
