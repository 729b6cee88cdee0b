// Calls that take GPU memory on the side: for code, for a kernel's stack, and for queues and graphs.
#include "driver/functions.h"
#include "driver/holdings.h"
#include "driver/report.h"

namespace gpuseat::driver {
namespace {

/// For one that has done nothing if it finds no room, so that it can wait and try again.
template <typename... Arguments>
int patiently(Function function, Arguments... arguments) {
  return request(false, 0, [&] { return call(function, arguments...); });
}

/// For one that may be a kernel's first use, at which CUDA loads its code. If that finds no room, the driver
/// gives the kernel up, and each later launch of it fails with an unknown error. So the task must run again.
template <typename... Arguments>
int use_kernel(Function function, Arguments... arguments) {
  const int status = call(function, arguments...);
  if (status == kOutOfMemory) count_lost_kernel();
  return status;
}

template <typename... Arguments>
int launch_kernel(Function function, Arguments... arguments) {
  await_gate();
  pass_gate(false);
  return use_kernel(function, arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
GPUSEAT_EXPORT int cuLaunchKernel(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                  void* stream, void** parameters, void** extra) {
  return launch_kernel(Function::cuLaunchKernel, kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                       shared, stream, parameters, extra);
}

GPUSEAT_EXPORT int cuLaunchKernel_ptsz(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                       void* stream, void** parameters, void** extra) {
  return launch_kernel(Function::cuLaunchKernel_ptsz, kernel, grid_x, grid_y, grid_z, block_x, block_y,
                       block_z, shared, stream, parameters, extra);
}

GPUSEAT_EXPORT int cuLaunchKernelEx(void* shape, void* kernel, void** parameters, void** extra) {
  return launch_kernel(Function::cuLaunchKernelEx, shape, kernel, parameters, extra);
}

GPUSEAT_EXPORT int cuLaunchKernelEx_ptsz(void* shape, void* kernel, void** parameters, void** extra) {
  return launch_kernel(Function::cuLaunchKernelEx_ptsz, shape, kernel, parameters, extra);
}

GPUSEAT_EXPORT int cuLaunchCooperativeKernel(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                             unsigned block_x, unsigned block_y, unsigned block_z,
                                             unsigned shared, void* stream, void** parameters) {
  return launch_kernel(Function::cuLaunchCooperativeKernel, kernel, grid_x, grid_y, grid_z, block_x, block_y,
                       block_z, shared, stream, parameters);
}

GPUSEAT_EXPORT int cuLaunchCooperativeKernel_ptsz(void* kernel, unsigned grid_x, unsigned grid_y,
                                                  unsigned grid_z, unsigned block_x, unsigned block_y,
                                                  unsigned block_z, unsigned shared, void* stream,
                                                  void** parameters) {
  return launch_kernel(Function::cuLaunchCooperativeKernel_ptsz, kernel, grid_x, grid_y, grid_z, block_x,
                       block_y, block_z, shared, stream, parameters);
}

GPUSEAT_EXPORT int cuModuleLoad(void** module, const char* path) {
  return patiently(Function::cuModuleLoad, module, path);
}

GPUSEAT_EXPORT int cuModuleLoadData(void** module, void* image) {
  return patiently(Function::cuModuleLoadData, module, image);
}

GPUSEAT_EXPORT int cuModuleLoadDataEx(void** module, void* image, unsigned count, void* options,
                                      void** values) {
  return patiently(Function::cuModuleLoadDataEx, module, image, count, options, values);
}

GPUSEAT_EXPORT int cuModuleLoadFatBinary(void** module, void* image) {
  return patiently(Function::cuModuleLoadFatBinary, module, image);
}

GPUSEAT_EXPORT int cuModuleGetFunction(void** function, void* module, const char* name) {
  return use_kernel(Function::cuModuleGetFunction, function, module, name);
}

GPUSEAT_EXPORT int cuModuleGetGlobal_v2(void* address, std::size_t* bytes, void* module, const char* name) {
  return use_kernel(Function::cuModuleGetGlobal_v2, address, bytes, module, name);
}

GPUSEAT_EXPORT int cuLibraryGetModule(void** module, void* library) {
  return use_kernel(Function::cuLibraryGetModule, module, library);
}

GPUSEAT_EXPORT int cuKernelGetFunction(void** function, void* kernel) {
  return use_kernel(Function::cuKernelGetFunction, function, kernel);
}

GPUSEAT_EXPORT int cuFuncLoad(void* function) { return use_kernel(Function::cuFuncLoad, function); }

GPUSEAT_EXPORT int cuFuncGetAttribute(int* value, int attribute, void* function) {
  return use_kernel(Function::cuFuncGetAttribute, value, attribute, function);
}

GPUSEAT_EXPORT int cuFuncSetAttribute(void* function, int attribute, int value) {
  return use_kernel(Function::cuFuncSetAttribute, function, attribute, value);
}

GPUSEAT_EXPORT int cuFuncSetCacheConfig(void* function, int preference) {
  return use_kernel(Function::cuFuncSetCacheConfig, function, preference);
}

GPUSEAT_EXPORT int cuKernelGetAttribute(int* value, int attribute, void* kernel, int device) {
  return use_kernel(Function::cuKernelGetAttribute, value, attribute, kernel, device);
}

GPUSEAT_EXPORT int cuKernelSetAttribute(int attribute, int value, void* kernel, int device) {
  return use_kernel(Function::cuKernelSetAttribute, attribute, value, kernel, device);
}

GPUSEAT_EXPORT int cuKernelSetCacheConfig(void* kernel, int preference, int device) {
  return use_kernel(Function::cuKernelSetCacheConfig, kernel, preference, device);
}

GPUSEAT_EXPORT int cuLibraryGetKernel(void** kernel, void* library, const char* name) {
  return use_kernel(Function::cuLibraryGetKernel, kernel, library, name);
}

GPUSEAT_EXPORT int cuLibraryGetGlobal(void* address, std::size_t* bytes, void* library, const char* name) {
  return use_kernel(Function::cuLibraryGetGlobal, address, bytes, library, name);
}

GPUSEAT_EXPORT int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* function, int threads,
                                                               std::size_t shared) {
  return use_kernel(Function::cuOccupancyMaxActiveBlocksPerMultiprocessor, blocks, function, threads, shared);
}

GPUSEAT_EXPORT int cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, void* function,
                                                                        int threads, std::size_t shared,
                                                                        unsigned flags) {
  return use_kernel(Function::cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, blocks, function, threads,
                    shared, flags);
}

GPUSEAT_EXPORT int cuOccupancyMaxActiveClusters(int* clusters, void* function, void* shape) {
  return use_kernel(Function::cuOccupancyMaxActiveClusters, clusters, function, shape);
}

GPUSEAT_EXPORT int cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads, void* function,
                                                    void* shared_for, std::size_t shared, int most_threads) {
  return use_kernel(Function::cuOccupancyMaxPotentialBlockSize, blocks, threads, function, shared_for, shared,
                    most_threads);
}

GPUSEAT_EXPORT int cuCtxSetLimit(int limit, std::size_t value) {
  return patiently(Function::cuCtxSetLimit, limit, value);
}

GPUSEAT_EXPORT int cuStreamCreate(void** stream, unsigned flags) {
  return patiently(Function::cuStreamCreate, stream, flags);
}

GPUSEAT_EXPORT int cuStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
  return patiently(Function::cuStreamCreateWithPriority, stream, flags, priority);
}

GPUSEAT_EXPORT int cuGraphInstantiateWithParams(void** executable, void* graph, void* parameters) {
  return use_kernel(Function::cuGraphInstantiateWithParams, executable, graph, parameters);
}

GPUSEAT_EXPORT int cuGraphInstantiateWithParams_ptsz(void** executable, void* graph, void* parameters) {
  return use_kernel(Function::cuGraphInstantiateWithParams_ptsz, executable, graph, parameters);
}

GPUSEAT_EXPORT int cuGraphInstantiateWithFlags(void** executable, void* graph, std::uint64_t flags) {
  return use_kernel(Function::cuGraphInstantiateWithFlags, executable, graph, flags);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gpuseat::driver
