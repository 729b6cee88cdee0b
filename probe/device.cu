#include <cstdio>
#include <cstring>

#include "cuda_calls.cuh"
#include "device.h"

namespace probe {
namespace {

__global__ void empty_kernel() {}

}  // namespace

int device_count() {
  int count = 0;
  REQUIRE(cudaGetDeviceCount(&count));
  return count;
}

void choose_device(int number) { REQUIRE(cudaSetDevice(number)); }

DeviceFacts current_device() {
  int number = 0;
  cudaDeviceProp properties{};
  REQUIRE(cudaFree(nullptr));
  REQUIRE(cudaGetDevice(&number));
  REQUIRE(cudaGetDeviceProperties(&properties, number));
  DeviceFacts facts{"GPU-"};
  for (int i = 0; i < 16; ++i) {
    char digits[4];
    std::snprintf(digits, sizeof(digits), i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x",
                  static_cast<unsigned char>(properties.uuid.bytes[i]));
    facts.uuid += digits;
  }
  REQUIRE(cudaDeviceGetAttribute(&facts.multiprocessors, cudaDevAttrMultiProcessorCount, number));
  // cudaDevAttrMpsEnabled, which toolkits before 12.3 cannot name and their drivers do not know.
  constexpr auto kMpsEnabled = static_cast<cudaDeviceAttr>(133);
  int attached = 0;
  if (cudaDeviceGetAttribute(&attached, kMpsEnabled, number) != cudaSuccess) cudaGetLastError();
  facts.under_mps = attached != 0;
  return facts;
}

struct Lane::Parts {
  std::size_t bytes;
  Buffer<char> device;
  Buffer<void> host{nullptr, cudaFreeHost};
  std::unique_ptr<CUstream_st, cudaError_t (*)(cudaStream_t)> stream{nullptr, cudaStreamDestroy};
};

Lane::Lane(std::size_t bytes) : parts_(new Parts{bytes, on_device<char>(bytes)}) {
  void* host = nullptr;
  REQUIRE(cudaMallocHost(&host, bytes));
  parts_->host.reset(host);
  std::memset(host, 1, bytes);
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  parts_->stream.reset(stream);
}

Lane::~Lane() = default;

void Lane::launch_empty_kernel() {
  empty_kernel<<<1, 1, 0, parts_->stream.get()>>>();
  REQUIRE(cudaGetLastError());
  REQUIRE(cudaStreamSynchronize(parts_->stream.get()));
}

void Lane::copy_to_host() {
  REQUIRE(cudaMemcpyAsync(parts_->host.get(), parts_->device.get(), parts_->bytes, cudaMemcpyDeviceToHost,
                          parts_->stream.get()));
  REQUIRE(cudaStreamSynchronize(parts_->stream.get()));
}

void Lane::copy_to_device() {
  REQUIRE(cudaMemcpyAsync(parts_->device.get(), parts_->host.get(), parts_->bytes, cudaMemcpyHostToDevice,
                          parts_->stream.get()));
  REQUIRE(cudaStreamSynchronize(parts_->stream.get()));
}

}  // namespace probe
