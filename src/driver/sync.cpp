#include "driver/sync.h"

#include <link.h>

#include <cstdlib>
#include <cstring>
#include <string_view>

#include "driver/functions.h"
#include "driver/variables.h"

namespace gpuseat::driver {
namespace {

// CUctx_flags of cuda.h.
constexpr unsigned kUnchosen = 0;
constexpr unsigned kSpin = 1;
constexpr unsigned kYield = 2;
constexpr unsigned kBlock = 4;
constexpr unsigned kWaitBits = 7;

bool is_loaded(const char* library) {
  const auto matches = [](dl_phdr_info* loaded, std::size_t /*size*/, void* name) {
    return static_cast<int>(std::strstr(loaded->dlpi_name, *static_cast<const char**>(name)) != nullptr);
  };
  return ::dl_iterate_phdr(matches, static_cast<void*>(&library)) != 0;
}

/// These keep a core busy between many short waits, so yielding only adds switches.
bool is_bound_by_its_core() {
  return is_loaded("/libtorch_cuda.so") || is_loaded("/libtensorflow_framework.so") ||
         is_loaded("/libjax_common.so");
}

unsigned wanted_wait() {
  const char* value = std::getenv(kSyncVariable);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view word = value == nullptr ? "" : value;
  if (word == "block") return kBlock;
  return word == "yield" || (word == "auto" && !is_bound_by_its_core()) ? kYield : kUnchosen;
}

}  // namespace

bool wants_other_wait() { return wanted_wait() != kUnchosen; }

void set_primary_waits() {
  const unsigned wanted = wanted_wait();
  int devices = 0;
  if (wanted == kUnchosen || call(Function::cuDeviceGetCount, &devices) != 0) return;
  for (int ordinal = 0; ordinal < devices; ++ordinal) {
    int device = 0;
    unsigned flags = 0;
    int active = 0;
    if (call(Function::cuDeviceGet, &device, ordinal) == 0 &&
        call(Function::cuDevicePrimaryCtxGetState, device, &flags, &active) == 0 &&
        (flags & kWaitBits) == kUnchosen)
      call(Function::cuDevicePrimaryCtxSetFlags_v2, device, flags | wanted);
  }
}

unsigned own_context_flags(unsigned flags) {
  const unsigned asked = flags & kWaitBits;
  // OpenMM asks for spinning whenever its user has not asked for anything.
  const bool is_open = asked == kUnchosen || (asked == kSpin && is_loaded("/libOpenMM"));
  const unsigned wanted = is_open ? wanted_wait() : kUnchosen;
  return wanted == kUnchosen ? flags : (flags & ~kWaitBits) | wanted;
}

}  // namespace gpuseat::driver
