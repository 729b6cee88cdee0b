// The file that FAKE_NVML_STATE names, which nvml_telemetry.cpp describes.
#pragma once

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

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
