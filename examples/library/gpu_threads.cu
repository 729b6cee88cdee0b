// A pthread for each GPU. Each seats itself, so none can end up on the device that the main thread chose.
#include <cuda_runtime.h>
#include <gpuseat/gpuseat.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

struct Work {
  const gpuseat_plan* plan;
  int seat;
  bool right;
};

__global__ void square(int number, int* result) { *result = number * number; }

void* run(void* argument) {
  Work& work = *static_cast<Work*>(argument);
  gpuseat_place place{};
  if (gpuseat_seat_thread(work.plan, work.seat) != GPUSEAT_OK ||
      gpuseat_locate_thread(&place) != GPUSEAT_OK) {
    std::fprintf(stderr, "thread %d: %s\n", work.seat, gpuseat_last_error());
    return nullptr;
  }
  // No cudaSetDevice: the seat's GPU is current.
  int device = -1;
  int* on_gpu = nullptr;
  if (cudaGetDevice(&device) != cudaSuccess || cudaMalloc(&on_gpu, sizeof(int)) != cudaSuccess) {
    std::fprintf(stderr, "thread %d: %s\n", work.seat, cudaGetErrorString(cudaGetLastError()));
    return nullptr;
  }
  const int number = work.seat + 2;
  int result = 0;
  square<<<1, 1>>>(number, on_gpu);
  work.right = cudaMemcpy(&result, on_gpu, sizeof(int), cudaMemcpyDeviceToHost) == cudaSuccess &&
               result == number * number && device == place.device &&
               gpuseat_check_thread(work.plan, work.seat) == GPUSEAT_OK;
  cudaFree(on_gpu);
  std::printf("thread=%d cpu=%d device=%d uuid=%s check=%s\n", work.seat, place.cpu, device, place.uuid,
              work.right ? "ok" : "WRONG");
  return nullptr;
}

}  // namespace

int main(int count, char** arguments) {
  int threads = 1;
  cudaGetDeviceCount(&threads);
  if (count > 1) threads = std::atoi(arguments[1]);
  gpuseat_plan* plan = nullptr;
  if (gpuseat_plan_create(threads, "--gpus-per-rank 1", &plan) != GPUSEAT_OK) {
    std::fprintf(stderr, "%s\n", gpuseat_last_error());
    return 1;
  }
  std::vector<Work> work(threads);
  std::vector<pthread_t> ids(threads);
  for (int seat = 0; seat < threads; ++seat) {
    work[seat] = {plan, seat, false};
    if (pthread_create(&ids[seat], nullptr, run, &work[seat]) != 0) return 1;
  }
  int wrong = 0;
  for (int seat = 0; seat < threads; ++seat) {
    pthread_join(ids[seat], nullptr);
    wrong += work[seat].right ? 0 : 1;
  }
  gpuseat_plan_destroy(plan);
  return wrong == 0 ? 0 : 1;
}
