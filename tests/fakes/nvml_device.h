#pragma once

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "gpu/nvml_api.h"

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

using State = std::multimap<std::string, std::string>;

inline State state_of(const std::string& uuid) {
  const char* path = std::getenv("FAKE_NVML_STATE");  // NOLINT(concurrency-mt-unsafe)
  std::ifstream file(path == nullptr ? "" : path);
  State state;
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string word;
    if (!(words >> word) || word != uuid) continue;
    while (words >> word) state.emplace(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
  }
  return state;
}

inline double number(const std::string& uuid, const std::string& key) {
  const State state = state_of(uuid);
  const auto found = state.find(key);
  return found == state.end() ? 0 : std::stod(found->second);
}

template <typename Target, typename Value>
nvml::Return give(Target* target, Value value) {
  *target = static_cast<Target>(value);
  return nvml::kSuccess;
}
