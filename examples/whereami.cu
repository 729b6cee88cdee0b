// Prints what this rank really got, as CUDA and the kernel report it, and checks that the GPU computes.
#include <unistd.h>

#include <fstream>
#include <numeric>

#include "cuda_support.cuh"

namespace {

__global__ void square(int* numbers, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) numbers[i] *= numbers[i];
}

bool gpu_computes() {
  constexpr int kCount = 4096;
  std::vector<int> numbers(kCount);
  std::iota(numbers.begin(), numbers.end(), 0);
  const DeviceArray<int> on_gpu(numbers);
  square<<<kCount / 256, 256>>>(on_gpu.get(), kCount);
  CUDA(cudaGetLastError());
  for (int& number : numbers) number *= number;
  return on_gpu.download() == numbers;
}

std::string uuid_text(const cudaUUID_t& uuid) {
  std::string text;
  for (int i = 0; i < 16; ++i) {
    char digits[3];
    std::snprintf(digits, sizeof(digits), "%02x", static_cast<unsigned char>(uuid.bytes[i]));
    text += (i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "") + std::string(digits);
  }
  return text;
}

std::string affinity() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "Cpus_allowed_list:") continue;
  status >> word;
  return word;
}

/// The policy of the first mapping, which has none of its own and so shows the process's.
std::string memory_policy() {
  std::ifstream maps("/proc/self/numa_maps");
  std::string address;
  std::string policy;
  std::string next;
  if (!(maps >> address >> policy >> next)) return "unknown";
  return next.rfind("(many)", 0) == 0 ? policy + next : policy;
}

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

int report(int count, char** words) {
  auto options = read_options(count, words, {{"--hold", 0}}, "usage: whereami [--hold SECONDS]");
  const Ranks ranks;
  int devices = 0;
  CUDA(cudaGetDeviceCount(&devices));
  cudaDeviceProp properties{};
  CUDA(cudaGetDeviceProperties(&properties, 0));
  const std::string uuid = uuid_text(properties.uuid);
  const std::string promised = variable("GPUSEAT_SEAT_UUIDS", "");
  const bool right = gpu_computes();
  const int mps = mps_attached();
  char host[256] = {};
  gethostname(host, sizeof(host) - 1);
  std::printf(
      "host=%s rank=%d seat=%s pid=%d gpu=GPU-%s as_seated=%s visible=%d sms=%d cpus=%s memory=%s mps=%s "
      "check=%s\n",
      host, ranks.rank, variable("GPUSEAT_SEAT_INDEX", "none").c_str(), getpid(), uuid.c_str(),
      promised.empty()                           ? "unknown"
      : promised.find(uuid) != std::string::npos ? "yes"
                                                 : "no",
      devices, properties.multiProcessorCount, affinity().c_str(), memory_policy().c_str(),
      mps < 0    ? "unknown"
      : mps == 1 ? "yes"
                 : "no",
      right ? "ok" : "WRONG");
  std::fflush(stdout);
  usleep(static_cast<useconds_t>(std::min(options["--hold"], 3600.0) * 1e6));
  return right ? 0 : 1;
}

}  // namespace

int main(int count, char** words) {
  return guarded("whereami", [&] { return report(count, words); });
}
