#include "gpu/nvml_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include "os/files.h"
#include "os/memory.h"

#include "base/text.h"

namespace gpuseat::gpu {

nvml::Return memory_of(const nvml::Functions& api, nvml::Device device, nvml::MemoryInfo& memory) {
  const nvml::Return status = status_of(api.memory, device, &memory);
  if (status != nvml::kNotSupported) return status;
  memory.total = static_cast<unsigned long long>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  const double free =
      std::clamp(os::available_memory_mib() * os::kMebibyte, 0.0, static_cast<double>(memory.total));
  memory.free = static_cast<unsigned long long>(free);
  memory.used = memory.total - memory.free;
  return nvml::kSuccess;
}

std::string failure_text(nvml::Return status) {
  switch (status) {
    case nvml::kNotSupported:
      return "this card does not offer it";
    case nvml::kNoPermission:
      return "the driver does not permit it here";
    case nvml::kNotFound:
      return "the driver does not list this GPU";
    case nvml::kDriverNotLoaded:
      return "NVIDIA's kernel driver is not loaded";
    case nvml::kLibraryNotFound:
      return "NVIDIA's driver is not installed (no libnvidia-ml.so.1)";
    case nvml::kFunctionNotFound:
      return "the driver is too old for it";
    case nvml::kGpuIsLost:
      return "the GPU no longer answers";
    case nvml::kVersionMismatch:
      return "NVIDIA's kernel driver and its libraries are of different versions";
    default:
      return sformat("NVML gives error {}", status);
  }
}

// The name without ".1" can find the toolkit's stub.
Library::Library() : handle_(::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL), ::dlclose) {
  if (!handle_) return;
#define GPUSEAT_NVML_LOAD(member, symbol, ...) \
  api_.member = reinterpret_cast<decltype(api_.member)>(::dlsym(handle_.get(), #symbol));
  GPUSEAT_NVML_FUNCTIONS(GPUSEAT_NVML_LOAD)
#undef GPUSEAT_NVML_LOAD
  status_ = status_of(api_.init);
}

Library::~Library() {
  if (ready()) call(api_.shutdown);
}

}  // namespace gpuseat::gpu
