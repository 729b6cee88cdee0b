// A finite-element solve whose two halves, assembly and solver, can each run on the CPU or the GPU.
#include <chrono>

#include "solvers.cuh"

namespace {

constexpr const char* kUsage =
    "usage: poisson [--cells 1024] [--points 4] [--assembly cpu|gpu] [--solver cpu|gpu]\n"
    "  --cells   elements along each side of the square\n"
    "  --points  quadrature points along each side of an element; more make the assembly heavier";

/// The largest error at a node, in units of the squared mesh width, by which the method converges.
double scaled_error(const Strip& strip, const std::vector<double>& solution) {
  const double h = 1.0 / strip.cells;
  double worst = 0;
  for (int node = 0; node < strip.nodes(); ++node) {
    const double error =
        std::abs(solution[node] -
                 exact_solution(node % strip.width() * h, (strip.first_row + node / strip.width()) * h));
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst / (h * h);
}

int run(int count, char** words) {
  auto options =
      read_options(count, words, {{"--cells", 1024}, {"--points", 4}, {"--assembly", 0}, {"--solver", 1}},
                   kUsage, {{"cpu", 0}, {"gpu", 1}});
  const bool gpu_assembles = options["--assembly"] != 0;
  const bool gpu_solves = options["--solver"] != 0;
  const int cells = static_cast<int>(options["--cells"]);
  const int points = static_cast<int>(options["--points"]);
  const Ranks ranks;
  if (cells <= ranks.size || cells > 4096)
    throw std::runtime_error("--cells must be more than the ranks, and at most 4096");
  if (points < 2 || points > kMostPoints) throw std::runtime_error("--points must be from 2 to 16");
  const bool lacks_gpu = (gpu_assembles || gpu_solves) && cudaFree(nullptr) != cudaSuccess;
  if (const int lacking = static_cast<int>(ranks.sum(lacks_gpu ? 1 : 0)); lacking > 0) {
    throw std::runtime_error(
        std::to_string(lacking) + " of " + std::to_string(ranks.size) +
        " ranks have no GPU; run all on nodes with one, or pass --assembly cpu --solver cpu");
  }
  const int first = ranks.start_of(ranks.rank, cells - 1);
  const Strip strip{cells, 1 + first, ranks.start_of(ranks.rank + 1, cells - 1) - first};

  const auto now = [&] {
    ranks.barrier();
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
  const double start = now();
  double assembled = 0;
  Solved solved;
  if (gpu_assembles) {
    DeviceSystem system = assemble_on_gpu(strip, Quadrature(points));
    assembled = now();
    solved = gpu_solves ? solve(GpuVectors(strip, std::move(system)), ranks, 20 * cells)
                        : solve(CpuVectors(strip, {system.values.download(), system.load.download()}), ranks,
                                20 * cells);
  } else {
    HostSystem system = assemble_on_cpu(strip, Quadrature(points));
    assembled = now();
    solved =
        gpu_solves
            ? solve(GpuVectors(strip, {DeviceArray<double>(system.values), DeviceArray<double>(system.load)}),
                    ranks, 20 * cells)
            : solve(CpuVectors(strip, std::move(system)), ranks, 20 * cells);
  }
  const double end = now();

  const bool right = ranks.sum(scaled_error(strip, solved.values) < 1.2 ? 0 : 1) == 0;
  if (ranks.rank == 0) {
    std::printf("poisson: cells=%d ranks=%d iterations=%d assembly=%.3f solver=%.3f seconds=%.3f check=%s\n",
                cells, ranks.size, solved.iterations, assembled - start, end - assembled, end - start,
                right ? "ok" : "WRONG");
  }
  return right ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  return guarded("poisson", [&] { return run(count, words); });
}
