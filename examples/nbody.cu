// Gravity between all pairs of bodies. With 4,096 bodies one process leaves most of a large GPU idle;
// with 65,536 it fills one.
#include <chrono>
#include <cmath>
#include <random>

#include "cuda_support.cuh"

namespace {

constexpr const char* kUsage =
    "usage: nbody [--bodies 4096] [--steps 1000 | --seconds T] [--devices N] [--slices N] [--ensemble]\n"
    "             [--hold MIB]\n"
    "  --devices   divide this process's bodies over N GPUs (default: all that it sees)\n"
    "  --slices    cut them into N pieces, which take the GPUs in turn (default: one for each)\n"
    "  --ensemble  each MPI rank has a system of its own; otherwise the ranks divide one\n"
    "  --hold      also fill this much GPU memory, as a larger program would";
constexpr int kBlock = 128;
constexpr float kTimeStep = 1e-3F;
constexpr float kSoftening = 1e-2F;

/// x, y and z, with the mass in w.
using Bodies = std::vector<float4>;

__global__ void advance(const float4* bodies, int total, int first, int count, float4* moved,
                        float4* velocities, float4* pulls) {
  __shared__ float4 tile[kBlock];
  const int own = blockIdx.x * kBlock + threadIdx.x;
  const float4 me = bodies[first + min(own, count - 1)];
  float4 pull{};
  for (int start = 0; start < total; start += kBlock) {
    tile[threadIdx.x] = start + threadIdx.x < total ? bodies[start + threadIdx.x] : float4{};
    __syncthreads();
    for (const float4& other : tile) {
      const float3 to{other.x - me.x, other.y - me.y, other.z - me.z};
      const float inverse = rsqrtf(to.x * to.x + to.y * to.y + to.z * to.z + kSoftening);
      const float weight = other.w * inverse * inverse * inverse;
      pull = {pull.x + to.x * weight, pull.y + to.y * weight, pull.z + to.z * weight, 0};
    }
    __syncthreads();
  }
  if (own >= count) return;
  const float4 old = velocities[own];
  const float4 now{old.x + pull.x * kTimeStep, old.y + pull.y * kTimeStep, old.z + pull.z * kTimeStep, 0};
  pulls[own] = pull;
  velocities[own] = now;
  moved[first + own] = {me.x + now.x * kTimeStep, me.y + now.y * kTimeStep, me.z + now.z * kTimeStep, me.w};
}

/// Some of the bodies, on one GPU, with a copy of all positions.
struct Slice {
  Slice(int device_number, int first_body, int body_count, const Bodies& all)
      : device(device_number),
        first(first_body),
        count(body_count),
        bodies(all),
        moved(all),
        velocities(Bodies(count)),
        pulls(count) {}

  int device;
  int first;
  int count;
  DeviceArray<float4> bodies;
  DeviceArray<float4> moved;
  DeviceArray<float4> velocities;
  DeviceArray<float4> pulls;
};

class Simulation {
 public:
  /// `ranks` divide the system; null for one of this process's own.
  Simulation(int total, unsigned seed, int devices, int slices, const Ranks* ranks)
      : bodies_(total), ranks_(ranks) {
    std::mt19937 random(seed);
    std::normal_distribution<float> spread;
    for (float4& body : bodies_) body = {spread(random), spread(random), spread(random), 1.0F / total};
    const long long first = ranks == nullptr ? 0 : ranks->start_of(ranks->rank, total);
    const long long count = (ranks == nullptr ? total : ranks->start_of(ranks->rank + 1, total)) - first;
    if (count < slices) throw std::runtime_error("there are fewer bodies than slices; raise --bodies");
    for (int slice = 0; slice < slices; ++slice) {
      const int start = static_cast<int>(first + count * slice / slices);
      CUDA(cudaSetDevice(slice % devices));
      slices_.emplace_back(slice % devices, start,
                           static_cast<int>(first + count * (slice + 1) / slices) - start, bodies_);
    }
  }

  void step() {
    for (Slice& slice : slices_) {
      CUDA(cudaSetDevice(slice.device));
      advance<<<(slice.count + kBlock - 1) / kBlock, kBlock>>>(
          slice.bodies.get(), static_cast<int>(bodies_.size()), slice.first, slice.count, slice.moved.get(),
          slice.velocities.get(), slice.pulls.get());
      CUDA(cudaGetLastError());
      std::swap(slice.bodies, slice.moved);
    }
    if (slices_.size() == 1 && ranks_ == nullptr) return CUDA(cudaDeviceSynchronize());
    collect();
    for (Slice& slice : slices_) {
      CUDA(cudaSetDevice(slice.device));
      slice.bodies.upload(bodies_);
    }
  }

  /// Takes one more step and repeats it on the CPU, in double precision, for a sample of each slice.
  double error_against_cpu() {
    constexpr int kSamples = 64;
    collect();
    const Bodies before = bodies_;
    std::vector<Bodies> velocities;
    for (const Slice& slice : slices_) velocities.push_back(slice.velocities.download());
    step();
    collect();
    double worst = 0;
    for (std::size_t s = 0; s < slices_.size(); ++s) {
      const Bodies pulls = slices_[s].pulls.download();
      for (int own = slices_[s].count - 1; own >= 0; own -= std::max(1, slices_[s].count / kSamples)) {
        const int body = slices_[s].first + own;
        const double error = error_of(before, body, velocities[s][own], pulls[own], bodies_[body]);
        worst = std::isnan(error) ? INFINITY : std::max(worst, error);
      }
    }
    return worst;
  }

 private:
  void collect() {
    for (const Slice& slice : slices_) {
      CUDA(cudaSetDevice(slice.device));
      CUDA(cudaMemcpy(&bodies_[slice.first], slice.bodies.get() + slice.first, slice.count * sizeof(float4),
                      cudaMemcpyDeviceToHost));
    }
    if (ranks_ != nullptr) ranks_->exchange(bodies_);
  }

  /// The pull is compared with the sum of its terms' sizes, since near the centre they cancel.
  static double error_of(const Bodies& before, int body, float4 velocity, float4 pull, float4 after) {
    const float4 me = before[body];
    double3 exact{};
    double scale = 1e-30;
    for (const float4& other : before) {
      const double3 to{double{other.x} - me.x, double{other.y} - me.y, double{other.z} - me.z};
      const double distance = std::hypot(to.x, to.y, to.z);
      const double weight = other.w / std::pow(distance * distance + kSoftening, 1.5);
      exact = {exact.x + to.x * weight, exact.y + to.y * weight, exact.z + to.z * weight};
      scale += distance * weight;
    }
    const auto miss = [](double start, double speed, double acceleration, double end) {
      return start + (speed + acceleration * kTimeStep) * kTimeStep - end;
    };
    const double drift =
        std::hypot(miss(me.x, velocity.x, exact.x, after.x), miss(me.y, velocity.y, exact.y, after.y),
                   miss(me.z, velocity.z, exact.z, after.z));
    return std::hypot(pull.x - exact.x, pull.y - exact.y, pull.z - exact.z) / scale +
           drift / (1 + std::hypot(me.x, me.y, me.z));
  }

  Bodies bodies_;
  const Ranks* ranks_;
  std::vector<Slice> slices_;
};

int simulate(int count, char** words) {
  auto options = read_options(count, words,
                              {{"--bodies", 4096},
                               {"--steps", 1000},
                               {"--seconds", 0},
                               {"--devices", 0},
                               {"--slices", 0},
                               {"--ensemble", 0},
                               {"--hold", 0}},
                              kUsage);
  const Ranks ranks;
  int visible = 0;
  CUDA(cudaGetDeviceCount(&visible));
  const int devices = options["--devices"] >= 1 ? static_cast<int>(options["--devices"]) : visible;
  if (devices > visible)
    throw std::runtime_error("--devices is more than the " + std::to_string(visible) +
                             " that this process sees");
  const int bodies = static_cast<int>(options["--bodies"]);
  if (bodies > (1 << 24)) throw std::runtime_error("--bodies is more than 16,777,216");
  const bool together = ranks.size > 1 && options["--ensemble"] == 0;
  DeviceArray<char> held((static_cast<std::size_t>(options["--hold"]) << 20U) + 1);
  held.clear();
  Simulation simulation(bodies, together ? 1 : 1 + ranks.rank, devices,
                        std::max(devices, static_cast<int>(options["--slices"])),
                        together ? &ranks : nullptr);
  simulation.step();
  meet_other_copies();
  ranks.barrier();

  const auto start = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const double seconds = options["--seconds"];
  const double most_steps = options["--steps"];
  long steps = 0;
  for (bool done = false; !done;) {
    simulation.step();
    ++steps;
    done = seconds > 0 ? elapsed() >= seconds : steps >= most_steps;
    if (together && seconds > 0) done = ranks.sum(done ? 1 : 0) > 0;
  }
  const double rate = ranks.sum(steps / elapsed()) / (together ? ranks.size : 1);

  const double error = simulation.error_against_cpu();
  const int wrong = static_cast<int>(ranks.sum(error < 1e-4 ? 0 : 1));
  const int clients = static_cast<int>(ranks.sum(mps_attached() == 1 ? 1 : 0));
  if (ranks.rank == 0) {
    std::printf(
        "nbody: bodies=%d ranks=%d devices=%d mps_clients=%d steps_per_second=%.1f error=%.1e check=%s\n",
        bodies, ranks.size, devices, clients, rate, error, wrong == 0 ? "ok" : "WRONG");
  }
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  return guarded("nbody", [&] { return simulate(count, words); });
}
