#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace probe {

inline void require(cudaError_t status, const char* call) {
  if (status != cudaSuccess) throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
}
#define REQUIRE(call) probe::require((call), #call)

template <typename Item>
using Buffer = std::unique_ptr<Item, cudaError_t (*)(void*)>;

template <typename Item>
Buffer<Item> on_device(std::size_t count) {
  Item* items = nullptr;
  REQUIRE(cudaMalloc(&items, count * sizeof(Item)));
  return {items, cudaFree};
}

}  // namespace probe
