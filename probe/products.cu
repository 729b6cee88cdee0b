// The factors hold -1, 0 and 1, which every format stores exactly and whose sums can be counted bit by bit.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include "cuda_calls.cuh"
#include "products.h"

namespace probe {

inline void require(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string(call) + ": " + cublasGetStatusString(status));
}

namespace {

constexpr int kBlock = 256;
constexpr int kBits = 32;
constexpr std::size_t kWorkspaceBytes = 32U << 20U;
constexpr float kOne = 1;
constexpr float kZero = 0;

int blocks(int count) { return (count + kBlock - 1) / kBlock; }
__device__ int own_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

/// A row of the left factor or a column of the right one is a line; both run along k.
struct Factor {
  int lines;
  int k;
  unsigned seed;

  __device__ int at(int line, int step) const {
    unsigned hash = (line * k + step + seed) * 2654435761U;
    hash = (hash ^ (hash >> 15U)) * 2246822519U;
    return static_cast<int>((hash >> 13U) % 3) - 1;
  }
  __host__ __device__ int words() const { return (k + kBits - 1) / kBits; }
};

template <typename Number>
__global__ void fill(Number* numbers, Factor factor, bool line_by_line) {
  const int i = own_index();
  if (i >= factor.lines * factor.k) return;
  numbers[i] = Number(static_cast<float>(line_by_line ? factor.at(i / factor.k, i % factor.k)
                                                      : factor.at(i % factor.lines, i / factor.lines)));
}

/// For 32 steps of a line, x marks those that are not zero and y those that are negative.
__global__ void pack(uint2* bits, Factor factor) {
  const int i = own_index();
  if (i >= factor.lines * factor.words()) return;
  uint2 word{0, 0};
  for (int bit = 0, step = i / factor.lines * kBits; bit < kBits && step < factor.k; ++bit, ++step) {
    const int value = factor.at(i % factor.lines, step);
    word.x |= static_cast<unsigned>(value != 0) << bit;
    word.y |= static_cast<unsigned>(value < 0) << bit;
  }
  bits[i] = word;
}

template <typename Number>
__global__ void count_wrong(const Number* product, const uint2* left, const uint2* right, Shape shape,
                            int words, unsigned long long* wrong) {
  const int i = own_index();
  if (i >= shape.m * shape.n) return;
  int exact = 0;
  for (int word = 0; word < words; ++word) {
    const uint2 row = left[word * shape.m + i % shape.m];
    const uint2 column = right[word * shape.n + i / shape.m];
    const unsigned terms = row.x & column.x;
    exact += __popc(terms) - 2 * __popc(terms & (row.y ^ column.y));
  }
  // BF16 keeps eight bits. Written so that NaN counts as wrong.
  if (!(fabsf(static_cast<float>(product[i]) - exact) <= abs(exact) / 128)) atomicAdd(wrong, 1ULL);
}

template <typename Handle, typename Create, typename... Args>
std::unique_ptr<Handle, cublasStatus_t (*)(Handle*)> made(Create create, cublasStatus_t (*destroy)(Handle*),
                                                          Args... arguments) {
  Handle* handle = nullptr;
  require(create(&handle, arguments...), "setting up cuBLAS");
  return {handle, destroy};
}

cublasHandle_t cublas() {
  static const auto handle = made(cublasCreate_v2, cublasDestroy_v2);
  return handle.get();
}

cublasStatus_t multiply_halves(Shape shape, cudaDataType type, const void* left, const void* right,
                               void* product) {
  return cublasGemmEx(cublas(), CUBLAS_OP_N, CUBLAS_OP_N, shape.m, shape.n, shape.k, &kOne, left, type,
                      shape.m, right, type, shape.k, &kZero, product, type, shape.m, CUBLAS_COMPUTE_32F,
                      CUBLAS_GEMM_DEFAULT);
}

/// FP8 wants the left factor transposed, and gives BF16.
cublasStatus_t multiply_bytes(Shape shape, cudaDataType type, const void* left, const void* right,
                              void* product) {
  static const auto library = made(cublasLtCreate, cublasLtDestroy);
  static const auto workspace = on_device<char>(kWorkspaceBytes);
  const auto operation =
      made(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const cublasOperation_t transposed = CUBLAS_OP_T;
  require(cublasLtMatmulDescSetAttribute(operation.get(), CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                         sizeof(transposed)),
          "setting up cuBLAS");
  const auto layout = [](cudaDataType of, int rows, int columns) {
    return made(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy, of, rows, columns, rows);
  };
  const auto result = layout(CUDA_R_16BF, shape.m, shape.n);
  return cublasLtMatmul(library.get(), operation.get(), &kOne, left, layout(type, shape.k, shape.m).get(),
                        right, layout(type, shape.k, shape.n).get(), &kZero, product, result.get(), product,
                        result.get(), nullptr, workspace.get(), kWorkspaceBytes, nullptr);
}

/// One allocation for all products: under MPS each takes milliseconds.
class Arena {
 public:
  template <typename Item>
  Item* take(std::size_t count) {
    static const auto memory = on_device<char>(kBytes);
    char* start = memory.get() + used_;
    used_ += (count * sizeof(Item) + kAlignment - 1) / kAlignment * kAlignment;
    if (used_ > kBytes) throw std::runtime_error("a product is too large for the probe's memory");
    return reinterpret_cast<Item*>(start);
  }

 private:
  static constexpr std::size_t kBytes = 128U << 20U;
  static constexpr std::size_t kAlignment = 512;
  std::size_t used_ = 0;
};

template <typename In, typename Out>
std::optional<std::uint64_t> check(Shape shape, cudaDataType type, decltype(multiply_halves) multiply) {
  const Factor rows{shape.m, shape.k, 1};
  const Factor columns{shape.n, shape.k, 1U << 30U};
  Arena arena;
  In* left = arena.take<In>(shape.m * shape.k);
  In* right = arena.take<In>(shape.k * shape.n);
  Out* product = arena.take<Out>(shape.m * shape.n);
  uint2* left_bits = arena.take<uint2>(shape.m * rows.words());
  uint2* right_bits = arena.take<uint2>(shape.n * rows.words());
  auto* wrong = arena.take<unsigned long long>(1);
  fill<<<blocks(shape.m * shape.k), kBlock>>>(left, rows, sizeof(In) == 1);
  fill<<<blocks(shape.k * shape.n), kBlock>>>(right, columns, true);
  pack<<<blocks(shape.m * rows.words()), kBlock>>>(left_bits, rows);
  pack<<<blocks(shape.n * rows.words()), kBlock>>>(right_bits, columns);
  REQUIRE(cudaMemset(wrong, 0, sizeof(*wrong)));
  REQUIRE(cudaMemset(product, 0xff,
                     shape.m * shape.n * sizeof(Out)));  // NaN, so that what is left unwritten shows

  const cublasStatus_t status = multiply(shape, type, left, right, product);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH) return std::nullopt;
  require(status, "the matrix product");
  count_wrong<<<blocks(shape.m * shape.n), kBlock>>>(product, left_bits, right_bits, shape, rows.words(),
                                                     wrong);
  REQUIRE(cudaGetLastError());
  unsigned long long count = 0;
  REQUIRE(cudaMemcpy(&count, wrong, sizeof(count), cudaMemcpyDeviceToHost));
  return count;
}

}  // namespace

std::string cublas_version() {
  int version = 0;
  require(cublasGetVersion(cublas(), &version), "cublasGetVersion");
  return std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) + "." +
         std::to_string(version % 100);
}

std::optional<std::uint64_t> wrong_elements(Format format, Shape shape) {
  if (format == Format::kFp16) return check<__half, __half>(shape, CUDA_R_16F, multiply_halves);
  if (format == Format::kBf16)
    return check<__nv_bfloat16, __nv_bfloat16>(shape, CUDA_R_16BF, multiply_halves);
  return check<__nv_fp8_e4m3, __nv_bfloat16>(shape, CUDA_R_8F_E4M3, multiply_bytes);
}

}  // namespace probe
