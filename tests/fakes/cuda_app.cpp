// A stand-in for a CUDA program, which starts CUDA, makes a context and takes its arguments as steps. If the
// driver refuses one, it says so as CUDA programs do and ends with 1. It attaches to the stand-in MPS if it
// can.
//
// by=HOW        first, if at all: how it finds the driver's functions. `link`, in the build that is linked to
//               the driver; a library's name, for dlopen and dlsym; or by default as the CUDA runtime does.
// launch=N, graph=N, novel=N, host=N    launches so many kernels, graphs, unheard-of things or host functions
// call=FUNCTION calls one that takes a kernel
// work=SECONDS  launches kernels for so long, and prints how many
// threads=N     so many threads launch 1000 kernels each, and allocate and free as they go
// alloc=MIB, async=MIB, map=MIB, managed=MIB, future=MIB
//               allocates: plainly, from a pool, mapped, managed, or as a later CUDA might
// try=MIB       allocates, prints the driver's status and goes on
// module        loads one
// free          frees the last allocation
// reset         ends the context with all its memory, and makes another
// info          prints the free and the total MiB, and the device's size
// card          prints the first bytes of its card's UUID, and the mask
// has=NAME      prints whether dlsym finds this
// fork          goes on in a child, and ends as that does
// cells         for each line of its input, makes the call that PyTorch makes first, and prints "done"
// say=TEXT, sleep=SECONDS, until=FILE, and `launch-until=FILE`
#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#ifdef LINKED
extern "C" int cuLaunchKernel(void* kernel);  // NOLINT(readability-identifier-naming)
#endif

namespace {

using Handle = std::uint64_t;
using Clock = std::chrono::steady_clock;

std::string way;
void* driver = nullptr;
void* context = nullptr;
std::vector<std::function<int()>> frees;

void* find(const std::string& name, int version = 13000) {
#ifdef LINKED
  if (name == "cuLaunchKernel") return reinterpret_cast<void*>(cuLaunchKernel);
#endif
  if (!way.empty()) return ::dlsym(driver, name.c_str());
  using Lookup = int (*)(const char*, void**, int, std::uint64_t, void*);
  void* function = ::dlsym(driver, "cuGetProcAddress_v2");
  for (const std::string& each : {std::string("cuGetProcAddress"), name.substr(0, name.find("_v"))})
    reinterpret_cast<Lookup>(function)(each.c_str(), &function, version, 0, nullptr);
  return function;
}

template <typename... Arguments>
int call(const std::string& name, Arguments... arguments) {
  thread_local std::map<std::string, void*> found;
  if (!found.contains(name)) found[name] = find(name, name.ends_with("_v9") ? 99000 : 13000);
  return reinterpret_cast<int (*)(Arguments...)>(found[name])(arguments...);
}

void check(int status) {
  if (status == 0) return;
  const char* text = status == 2     ? "out of memory"
                     : status == 808 ? "CUDA_ERROR_MPS_MAX_CLIENTS_REACHED"
                                     : "failed";
  static_cast<void>(std::fprintf(stderr, "CUDA error: %s (%d)\n", text, status));
  std::_Exit(1);
}

void say(const std::string& text) {
  std::puts(text.c_str());
  static_cast<void>(std::fflush(stdout));
}

void attach_to_mps() {
  const char* directory = std::getenv("CUDA_MPS_PIPE_DIRECTORY");  // NOLINT(concurrency-mt-unsafe)
  if (directory == nullptr) return;
  sockaddr_un address{AF_UNIX, {}};
  (directory + std::string("/control")).copy(address.sun_path, sizeof address.sun_path - 1);
  const int connection = ::socket(AF_UNIX, SOCK_SEQPACKET, 0);
  std::string text = "client " + std::to_string(::getpid());
  if (::connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 &&
      ::send(connection, text.data(), text.size(), MSG_NOSIGNAL) > 0)
    ::recv(connection, text.data(), text.size(), 0);
}

void make_context() {
  check(call("cuDevicePrimaryCtxRetain", &context, 0));
  check(call("cuCtxSetCurrent", context));
}

void launch(const char* function, double times) {
  for (long done = 0; done < static_cast<long>(times); ++done) check(call(function, nullptr));
}

int allocate(const std::string& kind, std::size_t bytes) {
  Handle handle = 0;
  int status = 0;
  if (kind == "map") {
    const std::array<int, 8> on_device{1, 0, 1};
    const Handle address = (frees.size() + 1) << 40U;
    check(call("cuMemCreate", &handle, bytes, on_device.data(), Handle{0}));
    check(call("cuMemMap", address, bytes, std::size_t{0}, handle, Handle{0}));
    frees.emplace_back([=] { return call("cuMemUnmap", address, bytes); });
    return call("cuMemRelease", handle);
  }
  if (kind == "async") status = call("cuMemAllocAsync", &handle, bytes, nullptr);
  if (kind == "managed") status = call("cuMemAllocManaged", &handle, bytes, 1U);
  if (kind == "future") status = call("cuMemAlloc_v9", bytes, &handle);
  if (kind == "alloc") status = call("cuMemAlloc_v2", &handle, bytes);
  if (status == 0)
    frees.emplace_back(
        [=] { return call(kind == "async" ? "cuMemFreeAsync" : "cuMemFree_v2", handle, nullptr); });
  return status;
}

void run_threads(int count) {
  std::vector<std::jthread> threads(count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      check(call("cuCtxSetCurrent", context));
      for (int round = 0; round < 100; ++round) {
        Handle handle = 0;
        check(call("cuMemAlloc_v2", &handle, std::size_t{1} << 20U));
        launch("cuLaunchKernel", 10);
        check(call("cuMemFree_v2", handle));
      }
    });
  }
}

void show_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  std::size_t size = 0;
  check(call("cuMemGetInfo_v2", nullptr, nullptr));
  check(call("cuMemGetInfo_v2", &free, &total));
  check(call("cuDeviceTotalMem_v2", &size, 0));
  say(std::to_string(free >> 20U) + " " + std::to_string(total >> 20U) + " " + std::to_string(size >> 20U));
}

void take_step(const std::string& name, const std::string& value) {
  const double number = std::strtod(value.c_str(), nullptr);
  const std::chrono::duration<double> seconds(number);
  const auto bytes = static_cast<std::size_t>(number) << 20U;
  if (name == "launch") return launch("cuLaunchKernel", number);
  if (name == "call") return launch(value.c_str(), 1);
  if (name == "graph") return launch("cuGraphLaunch", number);
  if (name == "host") return launch("cuLaunchHostFunc", number);
  if (name == "threads") return run_threads(static_cast<int>(number));
  if (name == "try") return say(std::to_string(allocate("alloc", bytes)));
  if (name == "alloc" || name == "async" || name == "map" || name == "future" || name == "managed")
    return check(allocate(name, bytes));
  if (name == "module") return check(call("cuModuleLoadData", nullptr, nullptr));
  if (name == "info") return show_memory();
  if (name == "has") return say(::dlsym(driver, value.c_str()) == nullptr ? "no" : "yes");
  if (name == "say") return say(value);
  if (name == "sleep") return std::this_thread::sleep_for(seconds);
  if (name == "novel") {
    for (long done = 0; done < static_cast<long>(number); ++done)
      check(
          call("cuLaunchNovel", 1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L, 10L, 1., 2., 3., 4., 5., 6., 7., 8., 9.));
  } else if (name == "work") {
    long done = 0;
    for (const auto began = Clock::now(); Clock::now() - began < seconds; ++done) launch("cuLaunchKernel", 1);
    say("launches=" + std::to_string(done));
  } else if (name == "until" || name == "launch-until") {
    for (; ::access(value.c_str(), F_OK) != 0; ::usleep(1000))
      launch("cuLaunchKernel", name == "until" ? 0 : 1);
  } else if (name == "cells") {
    for (std::array<char, 80> line{}; std::fgets(line.data(), line.size(), stdin) != nullptr; say("done")) {
      int device = 0;
      check(call("cuCtxGetDevice", &device));
    }
  } else if (name == "free") {
    check(frees.back()());
    frees.pop_back();
  } else if (name == "reset") {
    check(call("cuDevicePrimaryCtxReset_v2", 0));
    make_context();
  } else if (name == "card") {
    std::array<unsigned char, 16> uuid{};
    check(call("cuDeviceGetUuid", uuid.data(), 0));
    say(std::to_string(uuid[3]) + " " +
        std::getenv("CUDA_VISIBLE_DEVICES"));  // NOLINT(concurrency-mt-unsafe)
  } else if (name == "fork") {
    int status = 0;
    if (::fork() != 0) std::_Exit(::wait(&status) > 0 && status == 0 ? 0 : 1);
  } else if (name != "by") {
    check(-1);
  }
}

}  // namespace

int main(int count, char** words) {
  const std::vector<std::string> steps(words + 1, words + count);
  if (!steps.empty() && steps.front().starts_with("by=")) way = steps.front().substr(3);
  driver = way == "link" ? RTLD_DEFAULT : ::dlopen(way.empty() ? "libcuda.so.1" : way.c_str(), RTLD_NOW);
  if (driver == nullptr && way != "link") check(-1);
  attach_to_mps();
  check(call("cuInit", 0U));
  make_context();
  for (const std::string& step : steps)
    take_step(step.substr(0, step.find('=')), step.substr(step.find('=') + 1));
}
