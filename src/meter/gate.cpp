#include "meter/gate.h"

#include <sys/shm.h>

#include <cerrno>

#include "base/error.h"
#include "base/text.h"
#include "driver/gate_page.h"

namespace gpuseat::meter {

Gate::Gate(bool watches_use) : id_(::shmget(IPC_PRIVATE, sizeof(driver::GatePage), 0600)) {
  void* address = id_ < 0 ? nullptr : ::shmat(id_, nullptr, 0);
  const int reason = errno;
  // Linux lets others attach it until the last has detached.
  if (id_ >= 0) ::shmctl(id_, IPC_RMID, nullptr);
  if (id_ < 0 || reinterpret_cast<std::intptr_t>(address) == -1)
    throw Error("the kernel gives no shared memory: " + errno_text(reason), "raise kernel.shmmni");
  page_.reset(static_cast<driver::GatePage*>(address), ::shmdt);
  page_->token = driver::now();
  page_->watches_use = watches_use;
}

std::string Gate::address() const { return sformat("{}:{}", id_, page_->token.load()); }

bool Gate::take_use() const { return page_->used.exchange(false); }

void Gate::close() const { page_->closed = true; }

void Gate::open() const {
  page_->closed = false;
  page_->opened.send();
}

bool Gate::is_closed() const { return page_->closed; }

Ints Gate::processes() const {
  Ints pids;
  for (const driver::GatedProcess& process : page_->processes) {
    if (const int pid = process.pid; pid != 0) pids.push_back(pid);
  }
  return pids;
}

bool Gate::is_unmovable(int pid) const {
  return std::ranges::any_of(page_->processes, [&](const driver::GatedProcess& process) {
    return process.pid == pid && process.is_unmovable;
  });
}

}  // namespace gpuseat::meter
