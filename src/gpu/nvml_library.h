#pragma once

#include <memory>
#include <string>

#include "gpu/nvml_api.h"

namespace gpuseat::gpu {

/// Older drivers lack some functions; a missing one fails like any other call.
template <typename Function, typename... Args>
nvml::Return status_of(Function* function, Args... arguments) {
  return function == nullptr ? nvml::kFunctionNotFound : function(arguments...);
}

template <typename Function, typename... Args>
bool call(Function* function, Args... arguments) {
  return status_of(function, arguments...) == nvml::kSuccess;
}

/// The older of NVML's two calls. A card that has no memory of its own, as in a DGX Spark, has the machine's.
nvml::Return memory_of(const nvml::Functions& api, nvml::Device device, nvml::MemoryInfo& memory);

/// Why a call failed, as a clause for the user.
std::string failure_text(nvml::Return status);

/// NVML, loaded and started for as long as this lives.
class Library {
 public:
  Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  [[nodiscard]] nvml::Return status() const { return status_; }
  [[nodiscard]] bool ready() const { return status_ == nvml::kSuccess; }
  [[nodiscard]] const nvml::Functions& api() const { return api_; }

 private:
  std::unique_ptr<void, int (*)(void*)> handle_;
  nvml::Functions api_;
  nvml::Return status_ = nvml::kLibraryNotFound;
};

}  // namespace gpuseat::gpu
