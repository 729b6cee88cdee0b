#pragma once

#include <string>

#include "gpu/nvml_api.h"
#include "nvml_state.h"

namespace nvml = gpuseat::gpu::nvml;

struct nvml::OpaqueDevice {
  unsigned bus = 0;
  std::string uuid;
  unsigned device_id = 0;
  int capability = 0;
  unsigned lanes = 0;
  int mode = 0;
  unsigned instances = 0;
  unsigned number = 0;
};

template <typename Target, typename Value>
nvml::Return give(Target* target, Value value) {
  *target = static_cast<Target>(value);
  return nvml::kSuccess;
}
