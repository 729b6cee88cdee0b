// Steps a large array of random numbers on the GPU, and checks every one at the end or on SIGTERM.
#include <csignal>
#include <cstdint>
#include <vector>

#include "cuda_support.cuh"

namespace {

constexpr std::uint32_t kFactor = 1664525;
constexpr std::uint32_t kAddend = 1013904223;
volatile std::sig_atomic_t asked_to_end = 0;

__global__ void advance(std::uint32_t* numbers, std::size_t count, bool first) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < count) numbers[i] = (first ? static_cast<std::uint32_t>(i) : numbers[i]) * kFactor + kAddend;
}

}  // namespace

int main(int count, char** words) {
  return guarded("iterate", [&] {
    auto options = read_options(count, words, {{"--mib", 256}, {"--steps", 1e9}},
                                "usage: iterate [--mib N] [--steps N]");
    std::signal(SIGTERM, [](int) { asked_to_end = 1; });
    std::vector<std::uint32_t> numbers(static_cast<std::size_t>(options["--mib"]) << 18U);
    std::uint32_t* on_gpu = nullptr;
    CUDA(cudaMalloc(&on_gpu, numbers.size() * sizeof(std::uint32_t)));
    std::printf("pid=%d mps=%d\n", getpid(), mps_attached());
    std::fflush(stdout);

    std::uint32_t factor = 1;
    std::uint32_t addend = 0;
    long steps = 0;
    for (; steps == 0 || (steps < options["--steps"] && asked_to_end == 0); ++steps) {
      advance<<<numbers.size() / 256, 256>>>(on_gpu, numbers.size(), steps == 0);
      if (steps % 16 == 0) CUDA(cudaDeviceSynchronize());
      factor *= kFactor;
      addend = addend * kFactor + kAddend;
    }
    CUDA(cudaMemcpy(numbers.data(), on_gpu, numbers.size() * sizeof(std::uint32_t), cudaMemcpyDeviceToHost));
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < numbers.size(); ++i)
      wrong += numbers[i] != static_cast<std::uint32_t>(i) * factor + addend;
    std::printf("steps=%ld asked=%d wrong=%zu\n", steps, asked_to_end, wrong);
    return wrong == 0 ? 0 : 1;
  });
}
