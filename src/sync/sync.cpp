// libgpuseat-sync.so, which makes a CUDA program give up its core while it waits for the GPU. The driver
// loads it through CUDA_INJECTION64_PATH. It runs inside other people's programs, so it needs only the C
// library, prints nothing, and changes nothing where a call fails.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

namespace {

// CUctx_flags and CUresult of cuda.h.
constexpr unsigned kUnchosen = 0;
constexpr unsigned kSpin = 1;
constexpr unsigned kYield = 2;
constexpr unsigned kBlock = 4;
constexpr unsigned kWaitBits = 7;
constexpr int kNotInitialised = 3;

void* loaded(const char* library) { return ::dlopen(library, RTLD_LAZY | RTLD_NOLOAD); }

template <typename... Arguments>
int call_driver(const char* name, Arguments... arguments) {
  void* driver = loaded("libcuda.so.1");
  void* function = driver == nullptr ? nullptr : ::dlsym(driver, name);
  return function == nullptr ? kNotInitialised
                             : reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

/// These keep a core busy between many short waits, so yielding only adds switches.
bool is_bound_by_its_core() {
  for (const char* library : {"libtorch_cuda.so", "libtensorflow_framework.so.2", "libjax_common.so"}) {
    if (loaded(library) != nullptr) return true;
  }
  return false;
}

unsigned wanted_wait() {
  const char* value = std::getenv("GPUSEAT_SEAT_SYNC");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view word = value == nullptr ? "" : value;
  if (word == "block") return kBlock;
  return word == "yield" || (word == "auto" && !is_bound_by_its_core()) ? kYield : kUnchosen;
}

unsigned primary_wait = kUnchosen;
pthread_t helper;
pid_t helper_process = 0;

void* set_primary_contexts(void* /*unused*/) {
  int devices = 0;
  if (call_driver("cuInit", 0U) != 0 || call_driver("cuDeviceGetCount", &devices) != 0) return nullptr;
  for (int ordinal = 0; ordinal < devices; ++ordinal) {
    int device = 0;
    unsigned flags = 0;
    int active = 0;
    if (call_driver("cuDeviceGet", &device, ordinal) == 0 &&
        call_driver("cuDevicePrimaryCtxGetState", device, &flags, &active) == 0 &&
        (flags & kWaitBits) == kUnchosen)
      call_driver("cuDevicePrimaryCtxSetFlags_v2", device, flags | primary_wait);
  }
  return nullptr;
}

/// The driver must not be taken down under the thread. A forked child has none to wait for.
void join_helper() {
  if (helper_process == ::getpid()) ::pthread_join(helper, nullptr);
}

/// Only reached through LD_PRELOAD, which is set for programs that ask for spinning whenever the user has not
/// asked for anything else.
unsigned own_context_flags(unsigned flags) {
  const unsigned wanted = (flags & kWaitBits) <= kSpin ? wanted_wait() : kUnchosen;
  return wanted == kUnchosen ? flags : (flags & ~kWaitBits) | wanted;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// Called from inside the first cuInit, where no other call works yet, so a thread waits for that to return.
int InitializeInjection() {
  if (helper_process != 0) return 1;
  primary_wait = wanted_wait();
  if (primary_wait == kUnchosen) return 1;
  // The program's signals are not for this thread.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  if (::pthread_create(&helper, nullptr, set_primary_contexts, nullptr) == 0) {
    helper_process = ::getpid();
    static_cast<void>(std::atexit(join_helper));
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return 1;
}

int cuCtxCreate_v2(void** context, unsigned flags, int device) {
  return call_driver("cuCtxCreate_v2", context, own_context_flags(flags), device);
}

int cuCtxCreate_v4(void** context, void* parameters, unsigned flags, int device) {
  return call_driver("cuCtxCreate_v4", context, parameters, own_context_flags(flags), device);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
