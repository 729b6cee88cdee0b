// Small loads that each lean on another part of a GPU, so that the autopilot is not fitted to one kind.
// Each checks its result.
#include <cublas_v2.h>
#include <cuda_fp16.h>

#include <cmath>
#include <functional>

#include "cuda_support.cuh"

namespace {

constexpr const char* kUsage = "usage: loads --kind jacobi|memory|fp64|fp16 [--steps 1000 | --seconds T]";
constexpr int kBlock = 128;

__device__ int own_index() { return blockIdx.x * kBlock + threadIdx.x; }

/// Takes steps and returns how many. Each load returns its number of wrong elements.
using Timer = std::function<long(const std::function<void()>& step)>;

__global__ void relax(const float* from, float* to, int side) {
  const int at = own_index();
  const int row = at / side;
  const int column = at % side;
  if (row == 0 || column == 0 || row == side - 1 || column == side - 1) return;
  to[at] = 0.25F * (from[at - 1] + from[at + 1] + from[at - side] + from[at + side]);
}

/// Twenty sweeps of a grid that fits in the cache. A plane is their fixed point.
long jacobi(const Timer& time) {
  constexpr int kSide = 1024;
  std::vector<float> plane(kSide * kSide);
  for (int at = 0; at < kSide * kSide; ++at) plane[at] = static_cast<float>(at / kSide + 2 * (at % kSide));
  DeviceArray<float> one(plane);
  DeviceArray<float> other(plane);
  time([&] {
    for (int sweep = 0; sweep < 20; ++sweep) {
      relax<<<kSide * kSide / kBlock, kBlock>>>(one.get(), other.get(), kSide);
      std::swap(one, other);
    }
  });
  return one.download() == plane ? 0 : 1;
}

__global__ void count_up(uint4* numbers, int count) {
  for (int at = own_index(); at < count; at += gridDim.x * kBlock) {
    const uint4 old = numbers[at];
    numbers[at] = {old.x + 1, old.y + 1, old.z + 1, old.w + 1};
  }
}

/// Streams 128 MiB through too few threads to use all the bandwidth, with no floating point at all.
long memory(const Timer& time) {
  constexpr int kCount = 1 << 23;
  DeviceArray<uint4> numbers(kCount);
  numbers.clear();
  const long steps = time([&] { count_up<<<256, kBlock>>>(numbers.get(), kCount); });
  const std::vector<uint4> all = numbers.download();
  return std::count_if(all.begin(), all.end(),
                       [&](const uint4& four) { return four.x != steps || four.w != steps; });
}

__global__ void swing(double2* springs, int turns) {
  double2 spring = springs[own_index()];
  for (int turn = 0; turn < turns; ++turn)
    spring = {0.6 * spring.x - 0.8 * spring.y, 0.8 * spring.x + 0.6 * spring.y};
  springs[own_index()] = spring;
}

/// Rotates a few thousand vectors, which keeps their lengths.
long fp64(const Timer& time) {
  constexpr int kCount = 32 * kBlock;
  DeviceArray<double2> springs(std::vector<double2>(kCount, {1, 0}));
  time([&] { swing<<<kCount / kBlock, kBlock>>>(springs.get(), 10000); });
  const std::vector<double2> all = springs.download();
  return std::count_if(all.begin(), all.end(), [](const double2& spring) {
    return !(std::abs(std::hypot(spring.x, spring.y) - 1) < 1e-5);
  });
}

/// The factors hold -1, 0 and 1, so every sum is exact in half precision.
__global__ void multiply_plainly(const __half* a, const __half* b, int rows, int columns, int inner,
                                 __half* c) {
  const int at = own_index();
  if (at >= rows * columns) return;
  float sum = 0;
  for (int k = 0; k < inner; ++k)
    sum += __half2float(a[k * rows + at % rows]) * __half2float(b[at / rows * inner + k]);
  c[at] = __float2half(sum);
}

__global__ void compare_and_poison(__half* found, const __half* expected, int count, unsigned* wrong) {
  const int at = own_index();
  if (at >= count) return;
  if (__half2float(found[at]) != __half2float(expected[at])) atomicAdd(wrong, 1);
  found[at] = __float2half(4096);
}

/// cuBLAS's half-precision products, in shapes that go wrong under most shares. Every one is checked.
long fp16(const Timer& time) {
  constexpr int kSide = 2048;
  std::vector<__half> values(kSide * kSide);
  unsigned state = 1;
  for (__half& value : values)
    value = __float2half(static_cast<float>((state = state * 1664525 + 1013904223) / 65536 % 3) - 1);
  const DeviceArray<__half> a(values);
  std::reverse(values.begin(), values.end());
  const DeviceArray<__half> b(values);
  const DeviceArray<__half> c(values);
  const DeviceArray<unsigned> wrong(std::vector<unsigned>{0});
  const std::vector<std::pair<int, int>> shapes{{1000, 16}, {kSide, kSide}};
  std::vector<DeviceArray<__half>> expected;
  for (const auto& [rows, columns] : shapes) {
    multiply_plainly<<<rows * columns / kBlock + 1, kBlock>>>(a.get(), b.get(), rows, columns, kSide,
                                                              expected.emplace_back(rows * columns).get());
  }
  cublasHandle_t raw = nullptr;
  if (cublasCreate(&raw) != CUBLAS_STATUS_SUCCESS) throw std::runtime_error("cuBLAS does not start");
  const std::unique_ptr<cublasContext, decltype(&cublasDestroy)> cublas(raw, cublasDestroy);
  time([&] {
    const float one = 1;
    const float zero = 0;
    for (std::size_t shape = 0; shape < shapes.size(); ++shape) {
      const int rows = shapes[shape].first;
      const int columns = shapes[shape].second;
      if (cublasGemmEx(raw, CUBLAS_OP_N, CUBLAS_OP_N, rows, columns, kSide, &one, a.get(), CUDA_R_16F, rows,
                       b.get(), CUDA_R_16F, kSide, &zero, c.get(), CUDA_R_16F, rows, CUBLAS_COMPUTE_32F,
                       CUBLAS_GEMM_DEFAULT) != CUBLAS_STATUS_SUCCESS)
        throw std::runtime_error("a product failed");
      compare_and_poison<<<rows * columns / kBlock + 1, kBlock>>>(c.get(), expected[shape].get(),
                                                                  rows * columns, wrong.get());
    }
  });
  return wrong.download().front();
}

int run(int count, char** words) {
  auto options = read_options(count, words, {{"--kind", 0}, {"--steps", 1000}, {"--seconds", 0}}, kUsage,
                              {{"jacobi", 0}, {"memory", 1}, {"fp64", 2}, {"fp16", 3}});
  const double seconds = options["--seconds"];
  const double most_steps = options["--steps"];
  double rate = 0;
  const Timer time = [&](const std::function<void()>& step) {
    CUDA(cudaDeviceSynchronize());
    meet_other_copies();
    const auto start = std::chrono::steady_clock::now();
    long steps = 0;
    for (double elapsed = 0; seconds > 0 ? elapsed < seconds : steps < most_steps; rate = ++steps / elapsed) {
      step();
      CUDA(cudaGetLastError());
      CUDA(cudaDeviceSynchronize());
      elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    return steps;
  };
  const long wrong =
      std::vector{jacobi, memory, fp64, fp16}.at(static_cast<std::size_t>(options["--kind"]))(time);
  std::printf("loads: mps=%d steps_per_second=%.1f wrong=%ld\n", mps_attached(), rate, wrong);
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  return guarded("loads", [&] { return run(count, words); });
}
