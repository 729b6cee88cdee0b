// Conjugate gradients, with the vectors on the CPU or on the GPU.
#pragma once

#include <cusparse.h>

#include <cub/block/block_reduce.cuh>

#include "assembly.cuh"

class CpuVectors {
 public:
  CpuVectors(const Strip& strip, HostSystem system)
      : strip_(strip),
        values_(std::move(system.values)),
        residual_(std::move(system.load)),
        solution_(strip.nodes()),
        product_(strip.nodes()),
        direction_(strip.nodes() + 2 * strip.margin()) {}

  /// Sets the direction, and returns its product with the matrix and itself.
  double turn(double beta, const Ranks& ranks) {
    double* own = &direction_[strip_.margin()];
    for (int node = 0; node < strip_.nodes(); ++node) own[node] = residual_[node] + beta * own[node];
    const int width = strip_.width();
    ranks.swap_with_neighbours(own, own + strip_.nodes() - width, own - width, own + strip_.nodes(), width);
    double sum = 0;
    for (int node = 0; node < strip_.nodes(); ++node) {
      double row = 0;
      for (int place = 0; place < kStencil; ++place)
        row += values_[node * kStencil + place] * own[node + (place / 3 - 1) * width + place % 3 - 1];
      product_[node] = row;
      sum += row * own[node];
    }
    return sum;
  }

  /// Moves along the direction, and returns the squared residual.
  double advance(double alpha) {
    double sum = 0;
    for (int node = 0; node < strip_.nodes(); ++node) {
      solution_[node] += alpha * direction_[strip_.margin() + node];
      residual_[node] -= alpha * product_[node];
      sum += residual_[node] * residual_[node];
    }
    return sum;
  }

  std::vector<double> solution() const { return solution_; }

 private:
  Strip strip_;
  std::vector<double> values_, residual_, solution_, product_, direction_;
};

inline void check(cusparseStatus_t status, const char* what) {
  if (status != CUSPARSE_STATUS_SUCCESS)
    throw std::runtime_error(std::string(what) + ": " + cusparseGetErrorString(status));
}

__device__ inline void add_over_block(double term, double* sum) {
  using Reduce = cub::BlockReduce<double, kThreads>;
  __shared__ Reduce::TempStorage storage;
  const double total = Reduce(storage).Sum(term);
  if (threadIdx.x == 0) atomicAdd(sum, total);
}

static __global__ void lay_out(Strip strip, int* starts, int* columns) {
  if (own_item() <= strip.nodes()) starts[own_item()] = own_item() * kStencil;
  if (own_item() < strip.nodes() * kStencil) columns[own_item()] = column_of(strip, own_item());
}

static __global__ void set_direction(int count, double beta, const double* residual, double* direction) {
  if (own_item() < count) direction[own_item()] = residual[own_item()] + beta * direction[own_item()];
}

static __global__ void dot(int count, const double* one, const double* other, double* sum) {
  add_over_block(own_item() < count ? one[own_item()] * other[own_item()] : 0, sum);
}

static __global__ void move_along(int count, double alpha, const double* direction, const double* product,
                                  double* solution, double* residual, double* sum) {
  const int node = own_item();
  if (node < count) {
    solution[node] += alpha * direction[node];
    residual[node] -= alpha * product[node];
  }
  add_over_block(node < count ? residual[node] * residual[node] : 0, sum);
}

/// As CpuVectors. Ghost rows pass through the host, so any MPI will do.
class GpuVectors {
 public:
  GpuVectors(const Strip& strip, DeviceSystem system)
      : strip_(strip),
        values_(std::move(system.values)),
        residual_(std::move(system.load)),
        edges_(4 * strip.width()) {
    for (DeviceArray<double>* vector : {&solution_, &product_, &direction_}) vector->clear();
    const int entries = strip.nodes() * kStencil;
    lay_out<<<blocks_for(entries), kThreads>>>(strip, starts_.get(), columns_.get());
    CUDA(cusparseCreate(&sparse_.handle));
    CUDA(cusparseCreateCsr(&sparse_.matrix, strip.nodes(), strip.nodes() + 2 * strip.margin(), entries,
                           starts_.get(), columns_.get(), values_.get(), CUSPARSE_INDEX_32I,
                           CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
    CUDA(cusparseCreateDnVec(&sparse_.input, strip.nodes() + 2 * strip.margin(), direction_.get(),
                             CUDA_R_64F));
    CUDA(cusparseCreateDnVec(&sparse_.output, strip.nodes(), product_.get(), CUDA_R_64F));
    std::size_t bytes = 0;
    CUDA(cusparseSpMV_bufferSize(sparse_.handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &kOne, sparse_.matrix,
                                 sparse_.input, &kZero, sparse_.output, CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT,
                                 &bytes));
    scratch_ = DeviceArray<char>(bytes + 1);
  }

  double turn(double beta, const Ranks& ranks) {
    set_direction<<<blocks_, kThreads>>>(strip_.nodes(), beta, residual_.get(), own_direction());
    if (ranks.size > 1) swap_edges(ranks);
    CUDA(cusparseSpMV(sparse_.handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &kOne, sparse_.matrix, sparse_.input,
                      &kZero, sparse_.output, CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, scratch_.get()));
    sum_.clear();
    dot<<<blocks_, kThreads>>>(strip_.nodes(), own_direction(), product_.get(), sum_.get());
    return sum_.download()[0];
  }

  double advance(double alpha) {
    sum_.clear();
    move_along<<<blocks_, kThreads>>>(strip_.nodes(), alpha, own_direction(), product_.get(), solution_.get(),
                                      residual_.get(), sum_.get());
    return sum_.download()[0];
  }

  std::vector<double> solution() const { return solution_.download(); }

 private:
  struct Sparse {
    Sparse() = default;
    Sparse(const Sparse&) = delete;
    Sparse& operator=(const Sparse&) = delete;
    ~Sparse() {
      if (output != nullptr) cusparseDestroyDnVec(output);
      if (input != nullptr) cusparseDestroyDnVec(input);
      if (matrix != nullptr) cusparseDestroySpMat(matrix);
      if (handle != nullptr) cusparseDestroy(handle);
    }
    cusparseHandle_t handle = nullptr;
    cusparseSpMatDescr_t matrix = nullptr;
    cusparseDnVecDescr_t input = nullptr;
    cusparseDnVecDescr_t output = nullptr;
  };
  static constexpr double kOne = 1;
  static constexpr double kZero = 0;

  double* own_direction() const { return direction_.get() + strip_.margin(); }

  void swap_edges(const Ranks& ranks) {
    const int width = strip_.width();
    double* host = edges_.data();
    const auto copy_row = [&](double* to, const double* from) {
      CUDA(cudaMemcpy(to, from, width * sizeof(double), cudaMemcpyDefault));
    };
    copy_row(host, own_direction());
    copy_row(host + width, own_direction() + strip_.nodes() - width);
    ranks.swap_with_neighbours(host, host + width, host + 2 * width, host + 3 * width, width);
    copy_row(own_direction() - width, host + 2 * width);
    copy_row(own_direction() + strip_.nodes(), host + 3 * width);
  }

  Strip strip_;
  int blocks_ = blocks_for(strip_.nodes());
  DeviceArray<double> values_, residual_;
  DeviceArray<double> solution_ = DeviceArray<double>(strip_.nodes());
  DeviceArray<double> product_ = DeviceArray<double>(strip_.nodes());
  DeviceArray<double> direction_ = DeviceArray<double>(strip_.nodes() + 2 * strip_.margin());
  DeviceArray<double> sum_ = DeviceArray<double>(1);
  DeviceArray<int> starts_ = DeviceArray<int>(strip_.nodes() + 1);
  DeviceArray<int> columns_ = DeviceArray<int>(strip_.nodes() * kStencil);
  DeviceArray<char> scratch_ = DeviceArray<char>(1);
  std::vector<double> edges_;
  Sparse sparse_;
};

struct Solved {
  std::vector<double> values;
  int iterations = 0;
};

template <typename Vectors>
Solved solve(Vectors&& vectors, const Ranks& ranks, int most_iterations) {
  const double at_start = ranks.sum(vectors.advance(0));
  double residual = at_start;
  int iterations = 0;
  for (double beta = 0; residual > 1e-16 * at_start && iterations < most_iterations; ++iterations) {
    const double next = ranks.sum(vectors.advance(residual / ranks.sum(vectors.turn(beta, ranks))));
    beta = next / residual;
    residual = next;
  }
  return {vectors.solution(), iterations};
}
