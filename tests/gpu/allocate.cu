// Says whether this process can have so much GPU memory.
#include "cuda_support.cuh"

int main(int count, char** words) {
  return guarded("allocate", [&] {
    auto options = read_options(count, words, {{"--mib", 1}}, "usage: allocate --mib N");
    CUDA(cudaFree(nullptr));
    void* memory = nullptr;
    const bool granted =
        cudaMalloc(&memory, static_cast<std::size_t>(options["--mib"]) << 20U) == cudaSuccess;
    std::printf("granted=%s\n", granted ? "yes" : "no");
    return 0;
  });
}
