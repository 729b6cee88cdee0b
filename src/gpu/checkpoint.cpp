#include "gpu/checkpoint.h"

#include <dlfcn.h>

#include <array>

#include "base/text.h"
#include "os/process.h"

namespace gpuseat::gpu {
namespace {

constexpr int kCudaOutOfMemory = 2;
constexpr int kCudaNotReady = 600;
constexpr int kCudaNotSupported = 801;
constexpr unsigned kLockPatienceMs = 30000;
/// A restore is known to succeed with this much more than the checkpoint freed.
constexpr double kRestoreMarginMib = 128;

enum ProcessState { kRunning, kLocked, kCheckpointed, kFailed };

std::optional<double> free_mib(const Reading& reading) {
  const auto total = reading.values[kMemoryTotal];
  const auto used = reading.values[kMemoryUsed];
  return total && used ? std::optional(*total - *used - reading.driver_mib) : std::nullopt;
}

/// Neighbours may allocate meanwhile, and in a container the driver has other pids, so each measure alone
/// could be too low.
double freed_mib(int pid, const Reading& before, const Reading& after) {
  double listed = 0;
  for (const Process& process : before.processes.value_or(std::vector<Process>())) {
    const bool has_left =
        after.processes && std::ranges::count(*after.processes, process.pid, &Process::pid) == 0;
    if (process.pid == pid || has_left) listed += process.memory_mib.value_or(0);
  }
  return std::max(listed, before.values[kMemoryUsed].value_or(0) - after.values[kMemoryUsed].value_or(0));
}

class Checkpointer {
 public:
  explicit Checkpointer(const Meters& cards) : cards_(cards) {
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

  void require_sound(int pid) const {
    if (state_of(pid) == kFailed) throw lost(pid, "its CUDA state is FAILED");
  }

  /// Takes the step if the process is in the state `from`.
  void step(int pid, ProcessState from, const std::string& name) const {
    if (state_of(pid) != from) return;
    // Every step's arguments fill 64 bytes, and only the lock's first is in use.
    alignas(8) std::array<unsigned, 16> arguments{from == kRunning ? kLockPatienceMs : 0};
    const int status = status_of(name, pid, arguments.data());
    if (status != 0 && from == kCheckpointed)
      throw lost(pid, sformat("its restore failed with error {}", status));
    require_sound(pid);
    if (status != 0) throw failure(pid, name, status);
  }

  /// Of a locked process, which can allocate no more.
  [[nodiscard]] Checkpoint checkpoint(int pid) const {
    std::vector<Reading> before;
    for (const auto& card : cards_) before.push_back(card->read());
    step(pid, kLocked, "Checkpoint");
    Checkpoint moved{pid, {}};
    for (std::size_t i = 0; i < cards_.size(); ++i)
      moved.mib.push_back(freed_mib(pid, before[i], cards_[i]->read()));
    return moved;
  }

  void require_way_back() const {
    for (const auto& card : cards_) {
      const auto free = free_mib(card->read());
      if (!free)
        throw Error(
            "the driver does not say how much GPU memory is free, so the job could not be resumed safely",
            "let it run, or cancel it");
      if (*free < kRestoreMarginMib)
        throw Error(sformat("the GPU has less than {} MiB free, so the job might not fit on it again",
                            kRestoreMarginMib),
                    "let it run, or cancel it");
    }
  }

  [[nodiscard]] std::string lack(const Checkpoints& checkpoints) const {
    for (int i = 0; i < length(cards_); ++i) {
      if (std::string text = lack_of_room(checkpoints, i, cards_[i]->read()); !text.empty()) return text;
    }
    return "";
  }

  /// Undoes a suspension that went only a part of the way. A neighbour may have taken the room meanwhile, and
  /// then nothing but waiting keeps the process.
  void take_back(const Checkpoints& moved, const Ints& users) const {
    for (const Checkpoint& one : moved) {
      for (os::Backoff backoff; state_of(one.pid) == kCheckpointed && !lack({one}).empty();)
        static_cast<void>(backoff.wait(os::Deadline::never()));
      step(one.pid, kCheckpointed, "Restore");
    }
    for (const int pid : users) step(pid, kLocked, "Unlock");
  }

  static LostProcess lost(int pid, const std::string& how) {
    return {sformat("the driver has lost process {} for good: {}", pid, how),
            "end the job with `gpuseat queue cancel`, and run it again"};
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
      return {sformat("there is too little memory on the host for process {}", pid),
              "free some, or let the job run"};
    return {sformat("cuCheckpointProcess{} fails for process {} with error {}", name, pid, status),
            "see `gpuseat doctor`"};
  }

  const Meters& cards_;
  /// Never closed: CUDA does not survive being unloaded.
  void* driver_ = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
};

}  // namespace

std::string lack_of_room(const Checkpoints& checkpoints, int card, const Reading& reading) {
  double needed = 0;
  for (const Checkpoint& one : checkpoints) needed += os::process_status(one.pid) ? one.mib.at(card) : 0;
  const auto free = free_mib(reading);
  const auto runs = [](const Checkpoint& one) { return os::process_status(one.pid).has_value(); };
  if (std::ranges::none_of(checkpoints, runs) || free >= needed + kRestoreMarginMib) return "";
  return free ? sformat("left with {:.0f} MiB, where the job needs {:.0f} MiB to go on", *free,
                        needed + kRestoreMarginMib)
              : "not telling its free memory";
}

void prepare_moves() {
  try {
    static_cast<void>(Checkpointer(Meters()));
  } catch (const Error&) {
    return;
  }
}

void move_to_host(const Ints& pids, const std::optional<Ints>& allowed, const Meters& cards,
                  const std::function<void(const Checkpoints&)>& note) {
  const Checkpointer driver(cards);
  const Ints users = filtered(pids, [&](int pid) { return driver.state_of(pid).has_value(); });
  Checkpoints moved;
  for (const int pid : users) {
    driver.require_sound(pid);
    if (allowed && !holds(*allowed, pid))
      throw Error(
          sformat("process {} reaches the driver past gpuseat's library, so what it does there is not known",
                  pid),
          "leave the first directory of LD_LIBRARY_PATH in its place");
    moved.push_back({pid, std::vector<double>(cards.size())});
  }
  note(moved);
  try {
    // All are locked before any is moved, since they may wait for each other's work.
    for (const int pid : users) driver.step(pid, kRunning, "Lock");
    if (!users.empty()) driver.require_way_back();
    for (Checkpoint& one : moved) {
      for (int i = 0; i < length(cards); ++i) one.mib[i] = cards[i]->read().values[kMemoryUsed].value_or(0);
      note(moved);
      one = driver.checkpoint(one.pid);
    }
  } catch (const Error&) {
    driver.take_back(moved, users);
    note({});
    throw;
  }
  note(moved);
}

void move_to_gpu(const Checkpoints& checkpoints, const Meters& cards) {
  const Checkpointer driver(cards);
  for (const Checkpoint& one : checkpoints) {
    driver.require_sound(one.pid);
    if (!driver.state_of(one.pid) && os::process_status(one.pid))
      throw Error(sformat("the driver does not answer for process {}", one.pid), "see `gpuseat doctor`");
  }
  try {
    for (auto next = checkpoints.begin(); next != checkpoints.end(); ++next) {
      if (driver.state_of(next->pid) != kCheckpointed) continue;
      // At the last moment, since neighbours go on allocating.
      if (const std::string lack = driver.lack({next, checkpoints.end()}); !lack.empty())
        throw Error("the job stays suspended, since its GPU is now " + lack,
                    "resume it again, which waits for the memory");
      driver.step(next->pid, kCheckpointed, "Restore");
    }
  } catch (const Error&) {
    for (const Checkpoint& one : checkpoints) driver.step(one.pid, kLocked, "Checkpoint");
    throw;
  }
  for (const Checkpoint& one : checkpoints) driver.step(one.pid, kLocked, "Unlock");
}

}  // namespace gpuseat::gpu
