// The calls that make and end contexts.
#include "driver/functions.h"
#include "driver/holdings.h"
#include "driver/report.h"
#include "driver/sync.h"

namespace gpuseat::driver {
namespace {

constinit std::array<std::atomic<Handle>, 256> primary_contexts{};

/// Null for a device that cannot be.
std::atomic<Handle>* primary_of(int device) {
  return static_cast<unsigned>(device) < primary_contexts.size() ? &primary_contexts[device] : nullptr;
}

/// The driver does not say. Half is a stack of 1 KiB for each thread that the card can run, and the rest is
/// about as much again: 528 MiB by this rule on an H100, and 518 by measurement.
std::uint64_t context_bytes(int device) {
  constexpr int kMultiprocessors = 16;
  constexpr int kThreadsOfEach = 39;
  int multiprocessors = 0;
  int threads = 0;
  call(Function::cuDeviceGetAttribute, &multiprocessors, kMultiprocessors, device);
  call(Function::cuDeviceGetAttribute, &threads, kThreadsOfEach, device);
  return std::uint64_t{2048} * multiprocessors * threads;
}

template <typename... Arguments>
int create_context(int device, Function function, Handle* context, Arguments... arguments) {
  const std::uint64_t bytes = context_bytes(device);
  return request(true, 0, [&] {
    if (!claim(bytes)) return kOutOfMemory;
    const int status = call_in_line(function, context, arguments..., device);
    // Threads that retain the primary context at once all get the same.
    std::atomic<Handle>* primary =
        function == Function::cuDevicePrimaryCtxRetain ? primary_of(device) : nullptr;
    if (status != 0 || (primary != nullptr && primary->exchange(*context) != 0)) {
      unclaim(bytes);
      return status;
    }
    remember({HoldingKind::kContext, *context, bytes, *context});
    count_context();
    return status;
  });
}

int end_primary(Function function, int device) {
  const int status = call_in_line(function, device);
  unsigned flags = 0;
  int active = 0;
  if (status == 0 && primary_of(device) != nullptr &&
      call(Function::cuDevicePrimaryCtxGetState, device, &flags, &active) == 0 && active == 0)
    forget_context(primary_of(device)->exchange(0));
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
GPUSEAT_EXPORT int cuCtxCreate_v2(Handle* context, unsigned flags, int device) {
  return create_context(device, Function::cuCtxCreate_v2, context, own_context_flags(flags));
}

GPUSEAT_EXPORT int cuCtxCreate_v3(Handle* context, void* affinities, int count, unsigned flags, int device) {
  return create_context(device, Function::cuCtxCreate_v3, context, affinities, count,
                        own_context_flags(flags));
}

GPUSEAT_EXPORT int cuCtxCreate_v4(Handle* context, void* parameters, unsigned flags, int device) {
  return create_context(device, Function::cuCtxCreate_v4, context, parameters, own_context_flags(flags));
}

GPUSEAT_EXPORT int cuCtxDestroy_v2(Handle context) {
  forget_context(context);
  return call_in_line(Function::cuCtxDestroy_v2, context);
}

GPUSEAT_EXPORT int cuDevicePrimaryCtxRetain(Handle* context, int device) {
  if (primary_of(device) == nullptr || *primary_of(device) != 0)
    return call(Function::cuDevicePrimaryCtxRetain, context, device);
  return create_context(device, Function::cuDevicePrimaryCtxRetain, context);
}

GPUSEAT_EXPORT int cuDevicePrimaryCtxRelease(int device) {
  return end_primary(Function::cuDevicePrimaryCtxRelease, device);
}
GPUSEAT_EXPORT int cuDevicePrimaryCtxRelease_v2(int device) {
  return end_primary(Function::cuDevicePrimaryCtxRelease_v2, device);
}
GPUSEAT_EXPORT int cuDevicePrimaryCtxReset(int device) {
  return end_primary(Function::cuDevicePrimaryCtxReset, device);
}
GPUSEAT_EXPORT int cuDevicePrimaryCtxReset_v2(int device) {
  return end_primary(Function::cuDevicePrimaryCtxReset_v2, device);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gpuseat::driver
