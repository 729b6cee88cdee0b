// Each MPI rank reads its neighbour's buffer through CUDA IPC, as GPU-aware MPI does.
#include <numeric>

#include "cuda_support.cuh"

namespace {

std::vector<int> pattern(int rank) {
  std::vector<int> numbers(1 << 20);
  std::iota(numbers.begin(), numbers.end(), rank * 7919);
  return numbers;
}

int exchange() {
  const Ranks ranks;
  if (ranks.size < 2) throw std::runtime_error("start two or more MPI ranks");
  const DeviceArray<int> own(pattern(ranks.rank));
  CUDA(cudaDeviceSynchronize());
  std::vector<cudaIpcMemHandle_t> handles(ranks.size);
  CUDA(cudaIpcGetMemHandle(&handles[ranks.rank], own.get()));
  ranks.exchange(handles);

  const int neighbour = (ranks.rank + 1) % ranks.size;
  std::vector<int> seen(pattern(0).size());
  void* theirs = nullptr;
  CUDA(cudaIpcOpenMemHandle(&theirs, handles[neighbour], cudaIpcMemLazyEnablePeerAccess));
  CUDA(cudaMemcpy(seen.data(), theirs, seen.size() * sizeof(int), cudaMemcpyDeviceToHost));
  CUDA(cudaIpcCloseMemHandle(theirs));
  ranks.barrier();
  const bool right = seen == pattern(neighbour);
  std::printf("rank=%d mps=%d check=%s\n", ranks.rank, mps_attached(), right ? "ok" : "WRONG");
  return right ? 0 : 1;
}

}  // namespace

int main() { return guarded("ipc_exchange", exchange); }
