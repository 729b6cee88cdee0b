#pragma once

#include <sys/shm.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

namespace gpuseat::driver {

/// The page that a variable names, or null. The variable may have outlived its page, or have come from
/// another node, and the id be another's by now. `known` is returned if it is that page.
template <typename Page>
Page* attach(const char* variable, Page* known = nullptr) {
  const char* name = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (name == nullptr) return nullptr;
  char* rest = nullptr;
  const int id = static_cast<int>(std::strtol(name, &rest, 10));
  if (*rest != ':') return nullptr;
  const std::uint64_t token = std::strtoull(rest + 1, nullptr, 10);
  if (known != nullptr && known->token == token) return known;
  shmid_ds status{};
  if (::shmctl(id, IPC_STAT, &status) != 0 || status.shm_segsz != sizeof(Page) ||
      status.shm_perm.cuid != ::geteuid())
    return nullptr;
  auto* page = static_cast<Page*>(::shmat(id, nullptr, 0));
  if (reinterpret_cast<std::intptr_t>(page) == -1) return nullptr;
  if (page->token == token) return page;
  ::shmdt(page);
  return nullptr;
}

}  // namespace gpuseat::driver
