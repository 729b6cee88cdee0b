#pragma once

#include <array>

#include "driver/gate.h"

// The library is a libcuda.so.1 that depends on NVIDIA's, so whatever it lacks is found there, untouched. It
// runs inside other people's programs: it needs only the C library, and prints nothing.

/// Those that launch work through a stub.
#define GPUSEAT_LAUNCHES(X)               \
  X(cuLaunchCooperativeKernelMultiDevice) \
  X(cuLaunch)                             \
  X(cuLaunchGrid)                         \
  X(cuLaunchGridAsync)                    \
  X(cuGraphLaunch)                        \
  X(cuGraphLaunch_ptsz)

/// Those whose arguments or results matter. NVIDIA never changes the signature of an exported name.
#define GPUSEAT_HOOKS(X)                                  \
  X(cuGetProcAddress)                                     \
  X(cuGetProcAddress_v2)                                  \
  X(cuInit)                                               \
  X(cuCtxCreate_v2)                                       \
  X(cuCtxCreate_v3)                                       \
  X(cuCtxCreate_v4)                                       \
  X(cuCtxDestroy_v2)                                      \
  X(cuDevicePrimaryCtxRetain)                             \
  X(cuDevicePrimaryCtxRelease)                            \
  X(cuDevicePrimaryCtxRelease_v2)                         \
  X(cuDevicePrimaryCtxReset)                              \
  X(cuDevicePrimaryCtxReset_v2)                           \
  X(cuDeviceTotalMem_v2)                                  \
  X(cuMemGetInfo_v2)                                      \
  X(cuMemAlloc_v2)                                        \
  X(cuMemAllocPitch_v2)                                   \
  X(cuMemAllocAsync)                                      \
  X(cuMemAllocAsync_ptsz)                                 \
  X(cuMemAllocFromPoolAsync)                              \
  X(cuMemAllocFromPoolAsync_ptsz)                         \
  X(cuMemFree_v2)                                         \
  X(cuMemFreeAsync)                                       \
  X(cuMemFreeAsync_ptsz)                                  \
  X(cuArrayCreate_v2)                                     \
  X(cuArray3DCreate_v2)                                   \
  X(cuArrayDestroy)                                       \
  X(cuMipmappedArrayCreate)                               \
  X(cuMipmappedArrayDestroy)                              \
  X(cuMemCreate)                                          \
  X(cuMemRetainAllocationHandle)                          \
  X(cuMemRelease)                                         \
  X(cuMemMap)                                             \
  X(cuMemUnmap)                                           \
  X(cuLaunchKernel)                                       \
  X(cuLaunchKernel_ptsz)                                  \
  X(cuLaunchKernelEx)                                     \
  X(cuLaunchKernelEx_ptsz)                                \
  X(cuLaunchCooperativeKernel)                            \
  X(cuLaunchCooperativeKernel_ptsz)                       \
  X(cuModuleLoad)                                         \
  X(cuModuleLoadData)                                     \
  X(cuModuleLoadDataEx)                                   \
  X(cuModuleLoadFatBinary)                                \
  X(cuModuleGetFunction)                                  \
  X(cuModuleGetGlobal_v2)                                 \
  X(cuLibraryGetModule)                                   \
  X(cuKernelGetFunction)                                  \
  X(cuFuncLoad)                                           \
  X(cuFuncGetAttribute)                                   \
  X(cuFuncSetAttribute)                                   \
  X(cuFuncSetCacheConfig)                                 \
  X(cuKernelGetAttribute)                                 \
  X(cuKernelSetAttribute)                                 \
  X(cuKernelSetCacheConfig)                               \
  X(cuLibraryGetKernel)                                   \
  X(cuLibraryGetGlobal)                                   \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor)          \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) \
  X(cuOccupancyMaxActiveClusters)                         \
  X(cuOccupancyMaxPotentialBlockSize)                     \
  X(cuCtxSetLimit)                                        \
  X(cuStreamCreate)                                       \
  X(cuStreamCreateWithPriority)                           \
  X(cuGraphInstantiateWithParams)                         \
  X(cuGraphInstantiateWithParams_ptsz)                    \
  X(cuGraphInstantiateWithFlags)

/// Those that the library only calls.
#define GPUSEAT_CALLS(X)        \
  X(cuDeviceGetCount)           \
  X(cuDeviceGet)                \
  X(cuDeviceGetAttribute)       \
  X(cuCtxGetCurrent)            \
  X(cuDevicePrimaryCtxGetState) \
  X(cuDevicePrimaryCtxSetFlags_v2)

namespace gpuseat::driver {

// CUresult of cuda.h.
inline constexpr int kOutOfMemory = 2;
inline constexpr int kNotFound = 500;
inline constexpr int kTooManyClients = 808;
inline constexpr int kTooManyConnections = 809;

#define GPUSEAT_NAME(name) name,
enum class Function { GPUSEAT_HOOKS(GPUSEAT_NAME) GPUSEAT_CALLS(GPUSEAT_NAME) kCount };
#undef GPUSEAT_NAME

/// NVIDIA's own; null if this driver lacks it.
void* real(Function function);

template <typename... Arguments>
int call(Function function, Arguments... arguments) {
  await_gate();
  void* address = real(function);
  return address == nullptr ? kNotFound : reinterpret_cast<int (*)(Arguments...)>(address)(arguments...);
}

}  // namespace gpuseat::driver

#define GPUSEAT_EXPORT extern "C" [[gnu::visibility("default")]]
