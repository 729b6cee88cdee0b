// The file that FAKE_NVML_STATE names, which nvml_telemetry.cpp describes.
#pragma once

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "shared_card.h"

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

/// Whether the stand-in driver's programs are listed by NVML, and can be checkpointed.
inline bool has_live_processes() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  return std::getenv("FAKE_CUDA_CARDS") != nullptr && std::getenv("FAKE_CUDA_PROCESSES") != nullptr;
}

/// In MiB: what the file says, and what programs have allocated from the stand-in driver.
inline double memory_in_use(const std::string& uuid) {
  const bool is_shared = std::getenv("FAKE_CUDA_CARDS") != nullptr;  // NOLINT(concurrency-mt-unsafe)
  return number(uuid, "memory") +
         static_cast<double>(is_shared ? SharedCard(uuid).total(&SharedCard::Place::bytes) >> 20 : 0);
}
