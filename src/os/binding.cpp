#include "os/binding.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "base/text.h"

namespace gpuseat::os {
namespace {

using MaskWords = std::vector<std::uint64_t>;

constexpr std::size_t kMaskWords = IdSet::kLimit / 64;
constexpr int kPreferMany = 5;  // MPOL_PREFERRED_MANY, since Linux 5.15

bool set_policy(int mode, const IdSet& numa_nodes) {
  const MaskWords& words = numa_nodes.words();
  return ::syscall(SYS_set_mempolicy, mode, words.data(), words.size() * 64 + 1) == 0;
}

bool prefer_memory(const IdSet& numa_nodes) {
  if (numa_nodes.count() == 1) return set_policy(MPOL_PREFERRED, numa_nodes);
  // Older kernels prefer one node at most; their default, the node of the running CPU, comes to the same.
  return set_policy(kPreferMany, numa_nodes) || (errno == EINVAL && set_policy(MPOL_DEFAULT, IdSet()));
}

}  // namespace

std::optional<IdSet> affinity(pid_t pid) {
  MaskWords words(kMaskWords);
  if (::syscall(SYS_sched_getaffinity, pid, words.size() * sizeof(words[0]), words.data()) < 0) {
    return std::nullopt;
  }
  return IdSet::from_words(std::move(words));
}

bool set_affinity(const IdSet& cpus, pid_t thread) {
  const MaskWords& words = cpus.words();
  return ::syscall(SYS_sched_setaffinity, thread, words.size() * sizeof(std::uint64_t), words.data()) == 0;
}

IdSet cpuset() {
  // The kernel clips a request for everything, which spares us finding and reading cgroups v1 and v2.
  IdSet before = affinity().value_or(IdSet());
  if (!set_affinity(IdSet::from_words(MaskWords(kMaskWords, ~std::uint64_t{0})))) return before;
  IdSet widest = affinity().value_or(before);
  static_cast<void>(set_affinity(before));
  return widest;
}

BindResult bind(const Binding& binding) {
  BindResult result;
  if (!binding.numa.empty() && binding.only && !set_policy(MPOL_BIND, binding.numa))
    result.memory_refused = errno;
  if (!binding.numa.empty() && !binding.only && !prefer_memory(binding.numa))
    result.preference_refused = errno;
  if (!binding.cpus.empty() && !set_affinity(binding.cpus)) result.cpus_refused = errno;
  return result;
}

Error bind_error(const Binding& binding, const BindResult& result, int status) {
  if (result.cpus_refused != 0)
    return {sformat("cannot bind to CPUs {}: {}", binding.cpus.list(), errno_text(result.cpus_refused)),
            "pass --cpus keep", status};
  return {sformat("cannot bind memory to NUMA node {}: {}", binding.numa.list(),
                  errno_text(result.memory_refused)),
          "pass --mem local or --mem none", status};
}

}  // namespace gpuseat::os
