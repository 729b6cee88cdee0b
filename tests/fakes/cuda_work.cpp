// The stand-in driver's contexts, memory and launches, on the cards of shared_card.h.
//
// FAKE_CUDA_MEMORY   a card's MiB (default 16384). Contexts take none.
// FAKE_CUDA_CLIENTS  the contexts that a card takes; one more fails as under MPS.
// FAKE_CUDA_OPENINGS a file. Making a context then takes 0.2 s, and adds a + to it before and a - after.
// FAKE_CUDA_CODE     the MiB that a module takes, and a process's first launch too.
// FAKE_CUDA_CURVE    a card's launches a second by the processes that are launching now, as in
//                    1:1000,4:3000,8:2000, with straight lines between. Without it, launches take no time.
#include <dlfcn.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <thread>
#include <utility>

#include "cuda_state.h"
#include "shared_card.h"

namespace {

using Place = SharedCard::Place;
using Handle = std::uint64_t;
constexpr int kInvalidValue = 1;

std::int64_t setting(const char* name, std::int64_t otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value == nullptr ? otherwise : std::stoll(value);
}

std::int64_t card_bytes() { return setting("FAKE_CUDA_MEMORY", 16384) << 20; }

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// With `guard` held.
SharedCard& shared(const Card& card) {
  static std::map<std::string, SharedCard> all;
  return all.try_emplace(card.uuid, card.uuid).first->second;
}

struct Block {
  Card* context = nullptr;
  std::int64_t bytes = 0;
  int users = 1;
};
std::map<Handle, Block> blocks;
std::map<Handle, Handle> mappings;

int allocate(Handle* handle, std::size_t bytes) {
  static Handle last = 0;
  wait_while_locked();
  const std::lock_guard lock(guard);
  if (current == nullptr) return kNoContext;
  if (bytes > INT64_MAX ||
      !shared(*current).take(&Place::bytes, static_cast<std::int64_t>(bytes), card_bytes()))
    return kOutOfMemory;
  blocks[*handle = ++last] = {current, static_cast<std::int64_t>(bytes)};
  return 0;
}

int release(Handle handle) {
  const std::lock_guard lock(guard);
  const auto found = blocks.find(handle);
  if (found == blocks.end()) return kInvalidValue;
  if (--found->second.users > 0) return 0;
  shared(*found->second.context).own().bytes -= found->second.bytes;
  blocks.erase(found);
  return 0;
}

/// With `guard` held, as is the next.
int open_context(Card& context) {
  constexpr int kTooManyClients = 808;
  static std::once_flag entered;
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const bool is_client = std::getenv("CUDA_MPS_PIPE_DIRECTORY") != nullptr;
  std::call_once(entered, enter_for_checkpoints, is_client ? "0 1 801" : "0");
  wait_while_locked();
  if (const char* openings = std::getenv("FAKE_CUDA_OPENINGS")) {  // NOLINT(concurrency-mt-unsafe)
    std::ofstream(openings, std::ios::app) << '+';
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    std::ofstream(openings, std::ios::app) << '-';
  }
  if (!context.active && !shared(context).take(&Place::contexts, 1, setting("FAKE_CUDA_CLIENTS", 1000)))
    return kTooManyClients;
  context.active = true;
  return 0;
}

int close_context(Card& context) {
  if (std::exchange(context.active, false)) --shared(context).own().contexts;
  std::erase_if(blocks, [&](const auto& block) {
    if (block.second.context == &context) shared(context).own().bytes -= block.second.bytes;
    return block.second.context == &context;
  });
  return 0;
}

double launches_a_second(const std::string& curve, double clients) {
  std::istringstream points(curve);
  double last_count = 0;
  double last_rate = 0;
  char mark = 0;
  for (double count = 0, rate = 0; points >> count >> mark >> rate; points >> mark) {
    if (clients <= count)
      return last_rate + (rate - last_rate) * (clients - last_count) / (count - last_count);
    std::tie(last_count, last_rate) = std::tie(count, rate);
  }
  return last_rate;
}

int load_code() {
  Handle code = 0;
  const std::int64_t mib = setting("FAKE_CUDA_CODE", 0);
  return mib == 0 ? 0 : allocate(&code, mib << 20);
}

/// As on a real card, a kernel whose code has found no room is never loaded again.
int load_kernel() {
  constexpr int kUnknownError = 999;
  static const int loaded = load_code();
  static std::atomic<bool> has_said = false;
  return loaded != 0 && has_said.exchange(true) ? kUnknownError : loaded;
}

int launch() {
  wait_while_locked();
  const char* curve = std::getenv("FAKE_CUDA_CURVE");  // NOLINT(concurrency-mt-unsafe)
  if (current == nullptr) return kNoContext;
  if (const int status = load_kernel(); status != 0) return status;
  if (curve == nullptr) return 0;
  std::unique_lock lock(guard);
  SharedCard& card = shared(*current);
  Place& place = card.own();
  lock.unlock();
  // On a busy machine a sleep ends late. Later launches make up for that.
  thread_local double overslept = 0;
  const double began = seconds_now();
  place.launching_until = began + 1;
  double clients = 0;
  for (const Place& other : card.places()) clients += other.launching_until > began ? 1 : 0;
  const double due = clients / launches_a_second(curve, clients) - overslept;
  place.launching_until = began + std::max(due, 0.0) + 0.1;
  std::this_thread::sleep_for(std::chrono::duration<double>(due));
  const double ended = seconds_now();
  overslept = std::min(ended - began - due, 0.05);
  place.launching_until = ended + 0.002;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  *value = attribute == 16 ? 132 : attribute == 39 ? 2048 : 0;  // an H100's SMs, and the threads of each
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  const std::lock_guard lock(guard);
  *context = &cards.at(device);
  return open_context(cards.at(device));
}

int cuDevicePrimaryCtxReset_v2(int device) {
  const std::lock_guard lock(guard);
  return close_context(cards.at(device));
}

int cuCtxCreate_v4(void** context, void* /*parameters*/, unsigned flags, int device) {
  static std::vector<std::unique_ptr<Card>> made;
  const std::lock_guard lock(guard);
  Card* own =
      made.emplace_back(std::make_unique<Card>(Card{cards.at(device).bus, cards.at(device).uuid, flags}))
          .get();
  const int status = open_context(*own);
  if (status == 0) *context = current = own;
  return status;
}

int cuCtxDestroy_v2(void* context) {
  const std::lock_guard lock(guard);
  return close_context(*static_cast<Card*>(context));
}

int cuCtxGetCurrent(void** context) {
  *context = current;
  return 0;
}

int cuMemAlloc_v2(Handle* address, std::size_t bytes) { return allocate(address, bytes); }
int cuMemAllocAsync(Handle* address, std::size_t bytes, void* /*stream*/) { return allocate(address, bytes); }
int cuMemCreate(Handle* physical, std::size_t bytes, void* /*properties*/, std::uint64_t /*flags*/) {
  return allocate(physical, bytes);
}
/// The real driver does not keep such a process sound if it is asked to checkpoint it. This one loses it.
int cuMemAllocManaged(Handle* address, std::size_t bytes, unsigned /*flags*/) {
  enter_for_checkpoints("0 1 0 managed");
  return allocate(address, bytes);
}
int cuMemFree_v2(Handle address) { return release(address); }
int cuMemFreeAsync(Handle address, void* /*stream*/) { return release(address); }
int cuMemRelease(Handle physical) { return release(physical); }

int cuMemMap(Handle address, std::size_t /*bytes*/, std::size_t /*offset*/, Handle physical,
             std::uint64_t /*flags*/) {
  const std::lock_guard lock(guard);
  ++blocks.at(mappings[address] = physical).users;
  return 0;
}

int cuMemUnmap(Handle address, std::size_t /*bytes*/) {
  std::unique_lock lock(guard);
  const Handle physical = mappings.extract(address).mapped();
  lock.unlock();
  return release(physical);
}

int cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  *bytes = card_bytes();
  return 0;
}

int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  const std::lock_guard lock(guard);
  if (current == nullptr) return kNoContext;
  if (free != nullptr) *free = card_bytes() - shared(*current).total(&Place::bytes);
  if (total != nullptr) *total = card_bytes();
  return 0;
}

int cuModuleLoadData(void** /*module*/, void* /*image*/) { return load_code(); }
int cuLaunchKernel(void* /*kernel*/) { return launch(); }
int cuLaunchCooperativeKernel(void* /*kernel*/) { return launch(); }
int cuFuncSetCacheConfig(void* /*kernel*/) { return load_kernel(); }
int cuGraphLaunch(void* /*graph*/) { return launch(); }
int cuLaunchHostFunc(void* /*stream*/) { return 0; }

/// Of a driver yet to come, with arguments in every register and on the stack. They must be 1, 2, 3 and so
/// on.
int cuLaunchNovel(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, double k,
                  double l, double m, double n, double o, double p, double q, double r, double s) {
  const bool whole =
      std::array{a, b, c, d, e, f, g, h, i, j} == std::array<long, 10>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  const bool real = std::array{k, l, m, n, o, p, q, r, s} == std::array<double, 9>{1, 2, 3, 4, 5, 6, 7, 8, 9};
  return whole && real ? launch() : kInvalidValue;
}

/// Also of a driver yet to come, with its arguments the other way round.
int cuMemAlloc_v9(std::size_t bytes, Handle* address) { return allocate(address, bytes); }

int cuGetProcAddress_v2(const char* name, void** function, int version, std::uint64_t /*flags*/,
                        void* /*result*/) {
  constexpr int kNotFound = 500;
  Dl_info self{};
  ::dladdr(&blocks, &self);
  void* library = ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  for (const char* suffix : {version >= 99000 ? "_v9" : "_v4", "_v4", "_v2", ""}) {
    *function = ::dlsym(library, (name + std::string(suffix)).c_str());
    if (*function != nullptr) return 0;
  }
  return kNotFound;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
