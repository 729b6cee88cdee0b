#include "gpu/checkpoint.h"

#include <dlfcn.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace gpuseat::gpu {
namespace {

constexpr int kCudaOutOfMemory = 2;
constexpr int kCudaNotReady = 600;
constexpr int kCudaNotSupported = 801;
constexpr unsigned kLockPatienceMs = 30000;

enum ProcessState { kRunning, kLocked, kCheckpointed };

class Checkpointer {
 public:
  Checkpointer() {
    if (driver_ == nullptr || ::dlsym(driver_, "cuCheckpointProcessLock") == nullptr)
      throw Error("this NVIDIA driver cannot suspend a program", "that needs release 570 or later");
    const int status = reinterpret_cast<int (*)(unsigned)>(::dlsym(driver_, "cuInit"))(0);
    if (status != 0) throw Error(sformat("CUDA does not start (error {})", status), "see `gpuseat doctor`");
  }

  /// Nothing for a process that does not use CUDA.
  [[nodiscard]] std::optional<int> state_of(int pid) const {
    int state = 0;
    return status_of("GetState", pid, &state) == 0 ? std::optional(state) : std::nullopt;
  }

  /// Takes the step for those that are in the state `from`.
  void step(const Ints& pids, ProcessState from, const std::string& name) const {
    for (const int pid : pids) {
      // Every step's arguments fill 64 bytes, and only the lock's first is in use.
      alignas(8) std::array<unsigned, 16> arguments{from == kRunning ? kLockPatienceMs : 0};
      const int status = state_of(pid) == from ? status_of(name, pid, arguments.data()) : 0;
      if (status != 0) throw failure(pid, name, status);
    }
  }

 private:
  int status_of(const std::string& name, int pid, void* arguments) const {
    auto* call =
        reinterpret_cast<int (*)(int, void*)>(::dlsym(driver_, ("cuCheckpointProcess" + name).c_str()));
    return call(pid, arguments);
  }

  static Error failure(int pid, const std::string& name, int status) {
    if (status == kCudaNotSupported)
      return {sformat("the driver cannot move process {}", pid),
              "it moves none that uses MPS, managed or shared GPU memory"};
    if (status == kCudaNotReady)
      return {sformat("process {} does not finish its GPU work", pid), "try again later"};
    if (status == kCudaOutOfMemory)
      return {sformat("there is too little memory for process {}", pid), "try again later"};
    return {sformat("cuCheckpointProcess{} fails for process {} with error {}", name, pid, status),
            "see `gpuseat doctor`"};
  }

  /// Never closed: CUDA does not survive being unloaded.
  void* driver_ = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
};

}  // namespace

Ints move_to_host(const Ints& pids) {
  const Checkpointer driver;
  Ints users = filtered(pids, [&](int pid) { return driver.state_of(pid).has_value(); });
  try {
    // All are locked before any is moved, since they may wait for each other's work.
    driver.step(users, kRunning, "Lock");
    driver.step(users, kLocked, "Checkpoint");
  } catch (const Error&) {
    driver.step(users, kCheckpointed, "Restore");
    driver.step(users, kLocked, "Unlock");
    throw;
  }
  return users;
}

void move_to_gpu(const Ints& pids) {
  const Checkpointer driver;
  try {
    driver.step(pids, kCheckpointed, "Restore");
  } catch (const Error&) {
    driver.step(pids, kLocked, "Checkpoint");
    throw;
  }
  driver.step(pids, kLocked, "Unlock");
}

}  // namespace gpuseat::gpu
