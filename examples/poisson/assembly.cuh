// Bilinear finite elements for -div(k grad u) = f on the unit square, with u = 0 on its edge.
// k = exp(xy), and f is chosen so that u = sin(pi x) sin(pi y).
#pragma once

#include <cmath>

#include "cuda_support.cuh"

constexpr int kStencil = 9;
constexpr int kMostPoints = 16;

/// The rows of mesh nodes that one rank owns. A vector that the matrix is applied to has a ghost row and a
/// spare entry on either side, so that every matrix row has nine columns.
struct Strip {
  int cells;  ///< along each side of the square
  int first_row;
  int rows;

  __host__ __device__ int width() const { return cells + 1; }
  __host__ __device__ int nodes() const { return rows * width(); }
  __host__ __device__ int margin() const { return width() + 1; }
  /// Those that touch its nodes.
  __host__ __device__ int elements() const { return (rows + 1) * cells; }
};

/// Gauss-Legendre points on [0, 1].
struct Quadrature {
  explicit Quadrature(int points) : count(points) {
    for (int i = 0; i < count; ++i) {
      double root = std::cos(M_PI * (i + 0.75) / (count + 0.5));
      double slope = 1;
      for (int step = 0; step < 20; ++step) {
        slope =
            count * (root * std::legendre(count, root) - std::legendre(count - 1, root)) / (root * root - 1);
        root -= std::legendre(count, root) / slope;
      }
      at[i] = (1 + root) / 2;
      weight[i] = 1 / ((1 - root * root) * slope * slope);
    }
  }

  int count;
  double at[kMostPoints]{};
  double weight[kMostPoints]{};
};

__host__ __device__ inline double exact_solution(double x, double y) { return sin(M_PI * x) * sin(M_PI * y); }

__host__ __device__ inline void add_to(double& sum, double term) {
#ifdef __CUDA_ARCH__
  atomicAdd(&sum, term);
#else
  sum += term;
#endif
}

/// Adds one element to the rows of its corners that the strip owns. The same code serves CPU and GPU.
__host__ __device__ inline void add_element(const Strip& strip, const Quadrature& rule, int element,
                                            double* values, double* load) {
  const int left = element % strip.cells;
  const int below = element / strip.cells - 1;
  const double h = 1.0 / strip.cells;
  double stiffness[4][4]{};
  double force[4]{};
  for (int point = 0; point < rule.count * rule.count; ++point) {
    const double s = rule.at[point % rule.count];
    const double t = rule.at[point / rule.count];
    const double x = (left + s) * h;
    const double y = (strip.first_row + below + t) * h;
    const double weighted_k = rule.weight[point % rule.count] * rule.weight[point / rule.count] * exp(x * y);
    const double f_over_k = 2 * M_PI * M_PI * exact_solution(x, y) -
                            M_PI * (y * cos(M_PI * x) * sin(M_PI * y) + x * sin(M_PI * x) * cos(M_PI * y));
    const double shape[4]{(1 - s) * (1 - t), s * (1 - t), (1 - s) * t, s * t};
    const double along_x[4]{t - 1, 1 - t, -t, t};
    const double along_y[4]{s - 1, -s, 1 - s, s};
    for (int a = 0; a < 4; ++a) {
      force[a] += weighted_k * f_over_k * shape[a] * h * h;
      for (int b = 0; b < 4; ++b)
        stiffness[a][b] += weighted_k * (along_x[a] * along_x[b] + along_y[a] * along_y[b]);
    }
  }
  for (int a = 0; a < 4; ++a) {
    const int column = left + a % 2;
    const int row = below + a / 2;
    if (column == 0 || column == strip.cells || row < 0 || row == strip.rows) continue;
    const int node = row * strip.width() + column;
    add_to(load[node], force[a]);
    for (int b = 0; b < 4; ++b)
      add_to(values[node * kStencil + 4 + 3 * (b / 2 - a / 2) + b % 2 - a % 2], stiffness[a][b]);
  }
}

/// The column of a matrix entry. Nodes on the edge have empty rows, and stay zero.
__host__ __device__ inline int column_of(const Strip& strip, int entry) {
  const int place = entry % kStencil;
  return strip.margin() + entry / kStencil + (place / 3 - 1) * strip.width() + place % 3 - 1;
}

struct HostSystem {
  std::vector<double> values;
  std::vector<double> load;
};

struct DeviceSystem {
  DeviceArray<double> values;
  DeviceArray<double> load;
};

inline HostSystem assemble_on_cpu(const Strip& strip, const Quadrature& rule) {
  HostSystem system{std::vector<double>(strip.nodes() * kStencil), std::vector<double>(strip.nodes())};
  for (int element = 0; element < strip.elements(); ++element)
    add_element(strip, rule, element, system.values.data(), system.load.data());
  return system;
}

constexpr int kThreads = 256;
inline int blocks_for(int items) { return (items + kThreads - 1) / kThreads; }
__device__ inline int own_item() { return blockIdx.x * kThreads + threadIdx.x; }

static __global__ void add_elements(Strip strip, Quadrature rule, double* values, double* load) {
  if (own_item() < strip.elements()) add_element(strip, rule, own_item(), values, load);
}

inline DeviceSystem assemble_on_gpu(const Strip& strip, const Quadrature& rule) {
  DeviceSystem system{DeviceArray<double>(strip.nodes() * kStencil), DeviceArray<double>(strip.nodes())};
  system.values.clear();
  system.load.clear();
  add_elements<<<blocks_for(strip.elements()), kThreads>>>(strip, rule, system.values.get(),
                                                           system.load.get());
  CUDA(cudaDeviceSynchronize());
  return system;
}
