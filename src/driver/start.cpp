// The two ways in which the library learns that a program starts CUDA.
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "driver/functions.h"
#include "driver/mask.h"
#include "driver/part.h"
#include "driver/report.h"
#include "driver/stop_signals.h"
#include "driver/sync.h"

namespace gpuseat::driver {
namespace {

constinit std::atomic<bool> is_interposed = false;
constinit std::atomic<bool> has_started = false;
pthread_t helper;
pid_t helper_process = 0;

void* set_waits_when_ready(void* /*unused*/) {
  if (call(Function::cuInit, 0U) == 0) set_primary_waits();
  return nullptr;
}

/// The driver must not be taken down under the thread. A forked child has none to wait for.
void join_helper() {
  if (helper_process == ::getpid()) ::pthread_join(helper, nullptr);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
GPUSEAT_EXPORT int cuInit(unsigned flags) {
  if (has_started) return call(Function::cuInit, flags);
  is_interposed = true;
  join_gate();
  join_page();
  join_part();
  const UuidsShown for_the_driver;
  const int status = request(true, 0, [&] { return call_in_line(Function::cuInit, flags); });
  if (status != 0) return status;
  set_primary_waits();
  defer_stop_signals();
  has_started = true;
  return status;
}

/// The driver calls this by CUDA_INJECTION64_PATH, inside the first cuInit and before it reads the mask. It
/// is for a program that has got past the library: one that seated itself as it ran, or whose script set
/// LD_LIBRARY_PATH anew. No other call works yet, so a thread waits for cuInit to return.
GPUSEAT_EXPORT int InitializeInjection() {
  if (is_interposed) return 1;
  show_uuids();
  if (helper_process != 0 || !wants_other_wait()) return 1;
  // The program's signals are not for this thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  if (::pthread_create(&helper, nullptr, set_waits_when_ready, nullptr) == 0) {
    helper_process = ::getpid();
    static_cast<void>(std::atexit(join_helper));
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return 1;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gpuseat::driver
