// Calls that take GPU memory on the side: for code, which CUDA loads at a kernel's first use, for a kernel's
// stack, and for queues and graphs. One that finds no room has done nothing, so it can wait and try again.
#include "driver/functions.h"
#include "driver/holdings.h"
#include "driver/report.h"

namespace gpuseat::driver {
namespace {

template <typename... Arguments>
int patiently(Function function, Arguments... arguments) {
  return request(false, 0, [&] { return call(function, arguments...); });
}

template <typename... Arguments>
int launch_patiently(Function function, Arguments... arguments) {
  await_gate();
  pass_gate(false);
  return patiently(function, arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
GPUSEAT_EXPORT int cuLaunchKernel(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                  void* stream, void** parameters, void** extra) {
  return launch_patiently(Function::cuLaunchKernel, kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                          shared, stream, parameters, extra);
}

GPUSEAT_EXPORT int cuLaunchKernel_ptsz(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                       unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                       void* stream, void** parameters, void** extra) {
  return launch_patiently(Function::cuLaunchKernel_ptsz, kernel, grid_x, grid_y, grid_z, block_x, block_y,
                          block_z, shared, stream, parameters, extra);
}

GPUSEAT_EXPORT int cuLaunchKernelEx(void* shape, void* kernel, void** parameters, void** extra) {
  return launch_patiently(Function::cuLaunchKernelEx, shape, kernel, parameters, extra);
}

GPUSEAT_EXPORT int cuLaunchKernelEx_ptsz(void* shape, void* kernel, void** parameters, void** extra) {
  return launch_patiently(Function::cuLaunchKernelEx_ptsz, shape, kernel, parameters, extra);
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
  return patiently(Function::cuModuleGetFunction, function, module, name);
}

GPUSEAT_EXPORT int cuLibraryGetModule(void** module, void* library) {
  return patiently(Function::cuLibraryGetModule, module, library);
}

GPUSEAT_EXPORT int cuKernelGetFunction(void** function, void* kernel) {
  return patiently(Function::cuKernelGetFunction, function, kernel);
}

GPUSEAT_EXPORT int cuFuncLoad(void* function) { return patiently(Function::cuFuncLoad, function); }

GPUSEAT_EXPORT int cuCtxSetLimit(int limit, std::size_t value) {
  return patiently(Function::cuCtxSetLimit, limit, value);
}

GPUSEAT_EXPORT int cuStreamCreate(void** stream, unsigned flags) {
  return patiently(Function::cuStreamCreate, stream, flags);
}

GPUSEAT_EXPORT int cuStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
  return patiently(Function::cuStreamCreateWithPriority, stream, flags, priority);
}

GPUSEAT_EXPORT int cuGraphInstantiateWithFlags(void** executable, void* graph, std::uint64_t flags) {
  return patiently(Function::cuGraphInstantiateWithFlags, executable, graph, flags);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gpuseat::driver
