// Counts the wrong elements of half-precision matrix products, which most MPS shares spoil on Hopper.
#include <cublas_v2.h>
#include <cuda_fp16.h>

#include "cuda_support.cuh"

namespace {

struct Shape {
  int m;
  int n;
  int k;
};

constexpr Shape kShapes[] = {{1000, 16, 2048},  {2048, 2048, 2048}, {512, 512, 512},    {1024, 1024, 1024},
                             {4096, 64, 1024},  {64, 4096, 1024},   {768, 3072, 768},   {3072, 768, 3072},
                             {1000, 128, 2048}, {256, 256, 4096},   {4096, 4096, 256},  {1000, 1000, 1000},
                             {2048, 32, 2048},  {128, 128, 128},    {1536, 1536, 1536}, {8192, 256, 512}};

/// Entries of -1, 0 and 1 make every sum a whole number that half precision holds exactly.
__global__ void fill(__half* matrix, int count, unsigned seed) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned hash = (i + seed) * 2654435761U;
  hash = (hash ^ (hash >> 15U)) * 2246822519U;
  if (i < count) matrix[i] = __int2half_rn(static_cast<int>((hash >> 13U) % 3) - 1);
}

__global__ void count_wrong(const __half* a, const __half* b, const __half* product, Shape shape,
                            unsigned long long* wrong) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= shape.m * shape.n) return;
  float exact = 0;
  for (int k = 0; k < shape.k; ++k)
    exact += __half2float(a[k * shape.m + i % shape.m]) * __half2float(b[i / shape.m * shape.k + k]);
  if (__half2float(product[i]) != exact) atomicAdd(wrong, 1ULL);
}

int blocks(int count) { return (count + 255) / 256; }

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

int multiply() {
  cublasHandle_t raw = nullptr;
  check(cublasCreate(&raw));
  const std::unique_ptr<cublasContext, decltype(&cublasDestroy)> cublas(raw, cublasDestroy);
  const DeviceArray<unsigned long long> wrong(std::vector<unsigned long long>(1));
  long long elements = 0;
  for (const Shape shape : kShapes) {
    const auto [m, n, k] = shape;
    const DeviceArray<__half> a(m * k);
    const DeviceArray<__half> b(k * n);
    const DeviceArray<__half> product(m * n);
    fill<<<blocks(m * k), 256>>>(a.get(), m * k, 1);
    fill<<<blocks(k * n), 256>>>(b.get(), k * n, 1U << 30U);
    CUDA(cudaMemset(product.get(), 0xff,
                    m * n * sizeof(__half)));  // NaN, so that what is left unwritten shows
    const float one = 1;
    const float zero = 0;
    check(cublasGemmEx(raw, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k, &one, a.get(), CUDA_R_16F, m, b.get(),
                       CUDA_R_16F, k, &zero, product.get(), CUDA_R_16F, m, CUBLAS_COMPUTE_32F,
                       CUBLAS_GEMM_DEFAULT));
    count_wrong<<<blocks(m * n), 256>>>(a.get(), b.get(), product.get(), shape, wrong.get());
    CUDA(cudaDeviceSynchronize());
    elements += m * n;
  }
  int multiprocessors = 0;
  CUDA(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  std::printf("sms=%d mps=%d elements=%lld wrong=%llu\n", multiprocessors, mps_attached(), elements,
              wrong.download()[0]);
  return 0;
}

}  // namespace

int main() { return guarded("half_products", multiply); }
