// A stand-in for libcuda.so.1, with those cards of FAKE_NVML that the mask leaves when it starts. Under a
// running MPS daemon, the mask counts that daemon's cards. cuda_work.cpp has contexts, memory and launches.
//
// For the checkpoint calls, a process uses CUDA if the directory FAKE_CUDA_PROCESSES has a file named by its
// pid. That holds its state, and perhaps a state that it cannot reach with the error that says so.
// A checkpoint notes the memory that FAKE_NVML_STATE lists for the process. As with the real driver, a
// restore without room for that returns 2, and any restore that fails loses the process for good.
// With FAKE_CUDA_CARDS too, a process writes that file itself, and a checkpoint frees what it has allocated.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "cuda_state.h"
#include "nvml_state.h"

namespace {

constexpr int kNotInitialised = 3;
constexpr int kNoDevice = 100;

std::vector<Card> masked(const std::vector<Card>& all, const char* mask) {
  if (mask == nullptr) return all;
  std::vector<Card> visible;
  std::istringstream entries(mask);
  for (std::string entry; std::getline(entries, entry, ',');) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (entry == all[i].uuid || entry == std::to_string(i)) visible.push_back(all[i]);
    }
  }
  return visible;
}

std::vector<Card> served(const std::vector<Card>& all) {
  const char* directory = std::getenv("CUDA_MPS_PIPE_DIRECTORY");  // NOLINT(concurrency-mt-unsafe)
  std::string pid = "none";
  if (directory != nullptr) std::ifstream(directory + std::string("/nvidia-cuda-mps-control.pid")) >> pid;
  std::ifstream variables("/proc/" + pid + "/environ");
  for (std::string entry; std::getline(variables, entry, '\0');) {
    if (entry.starts_with("CUDA_VISIBLE_DEVICES=")) return masked(all, &entry[entry.find('=') + 1]);
  }
  return all;
}

std::vector<Card> visible_cards() {
  const char* list = std::getenv("FAKE_NVML");  // NOLINT(concurrency-mt-unsafe)
  std::vector<Card> all;
  std::istringstream lines(list == nullptr ? "" : list);
  for (std::string line; std::getline(lines, line, ';');) {
    Card& card = all.emplace_back();
    std::istringstream(line) >> std::hex >> card.bus >> card.uuid;
  }
  return masked(served(all), std::getenv("CUDA_VISIBLE_DEVICES"));  // NOLINT(concurrency-mt-unsafe)
}

void inject() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");  // NOLINT(concurrency-mt-unsafe)
  void* library = path == nullptr ? nullptr : ::dlopen(path, RTLD_NOW);
  if (library != nullptr) reinterpret_cast<int (*)()>(::dlsym(library, "InitializeInjection"))();
}

std::string process_file(int pid) {
  const char* directory = std::getenv("FAKE_CUDA_PROCESSES");  // NOLINT(concurrency-mt-unsafe)
  return std::string(directory == nullptr ? "/nowhere" : directory) + "/" + std::to_string(pid);
}

/// Returns on how many cards it has a place.
int visit_places(int pid, const std::function<void(const Card&, SharedCard::Place&)>& visit) {
  int found = 0;
  for (const Card& card : has_live_processes() ? visible_cards() : std::vector<Card>()) {
    const SharedCard shared(card.uuid);
    for (SharedCard::Place* place : shared.taken()) {
      if (place->pid == pid && ++found > 0) visit(card, *place);
    }
  }
  return found;
}

/// The driver's thread in a stopped process does not answer.
void wait_while_stopped(int pid) {
  for (std::string status; has_live_processes(); ::usleep(1000)) {
    std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), status = "");
    if (status.find(") T ") == std::string::npos) return;
  }
}

int change_state(int pid, int from, int to) {
  constexpr int kIllegalState = 401;
  wait_while_stopped(pid);
  int state = -1;
  int unreachable = -1;
  int error = 0;
  std::string managed;
  std::ifstream(process_file(pid)) >> state >> unreachable >> error >> managed;
  if (state != from) return kIllegalState;
  if (!managed.empty()) {
    std::ofstream(process_file(pid)) << 3;
    return kIllegalState;
  }
  if (error != 0 && to == unreachable) return error;
  if (from == 2 || to == 2)
    visit_places(pid, [&](const Card&, SharedCard::Place& place) { place.in_host_memory = to == 2; });
  std::ofstream(process_file(pid)) << to << ' ' << unreachable << ' ' << error;
  return 0;
}

void note_memory(int pid) {
  std::ofstream notes(process_file(pid) + ".memory");
  visit_places(pid, [&](const Card& card, const SharedCard::Place& place) {
    notes << card.uuid << ' ' << (place.bytes >> 20) << '\n';
  });
  for (const Card& card : visible_cards()) {
    for (const auto& [key, value] : state_of(card.uuid)) {
      if (key == "process" && std::stoi(value) == pid)
        notes << card.uuid << ' ' << value.substr(value.find(':') + 1) << '\n';
    }
  }
}

int restore(int pid) {
  constexpr int kOperatingSystem = 304;
  constexpr int kFailed = 3;
  constexpr double kCardMib = 16384;
  int state = -1;
  std::ifstream(process_file(pid)) >> state;
  if (state == kFailed) return kOperatingSystem;
  bool fits = true;
  std::ifstream notes(process_file(pid) + ".memory");
  std::string uuid;
  for (double mib = 0; notes >> uuid >> mib;) fits = fits && memory_in_use(uuid) + mib <= kCardMib;
  const int status = state != 2 || fits ? change_state(pid, 2, 1) : kOutOfMemory;
  if (state == 2 && status != 0) std::ofstream(process_file(pid)) << kFailed;
  return status;
}

}  // namespace

void enter_for_checkpoints(const char* content) {
  if (!has_live_processes()) return;
  // An earlier process of this pid may have been another user's.
  for (const char* suffix : {"", ".memory"}) ::unlink((process_file(::getpid()) + suffix).c_str());
  std::ofstream(process_file(::getpid())) << content;
}

void wait_while_locked() {
  // An empty file is being written.
  for (int state = -1; has_live_processes(); ::usleep(1000)) {
    std::ifstream file(process_file(::getpid()));
    if (!file || (file >> state && state == 0)) return;
  }
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned /*flags*/) {
  const std::lock_guard lock(guard);
  static std::once_flag injected;
  std::call_once(injected, inject);
  if (cards.empty()) cards = visible_cards();
  return cards.empty() ? kNoDevice : 0;
}

int cuDeviceGetCount(int* count) {
  const std::lock_guard lock(guard);
  *count = static_cast<int>(cards.size());
  return cards.empty() ? kNotInitialised : 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetUuid(unsigned char* bytes, int device) {
  std::string digits = cards.at(device).uuid.substr(4);
  std::erase(digits, '-');
  for (std::size_t i = 0; i < 16; ++i) bytes[i] = std::stoi(digits.substr(2 * i, 2), nullptr, 16);
  return 0;
}

int cuDeviceGetPCIBusId(char* text, int size, int device) {
  return std::snprintf(text, size, "0000:%02X:00.0", cards.at(device).bus) > 0 ? 0 : 1;
}

int cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  const std::lock_guard lock(guard);
  *flags = cards.at(device).flags;
  *active = cards.at(device).active ? 1 : 0;
  return 0;
}

int cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags) {
  const std::lock_guard lock(guard);
  cards.at(device).flags = flags;
  return 0;
}

int cuCtxGetFlags(unsigned* flags) {
  if (current == nullptr) return kNoContext;
  *flags = current->flags;
  return 0;
}

int cuCtxSetCurrent(void* context) {
  current = static_cast<Card*>(context);
  return 0;
}

int cuCtxGetDevice(int* device) {
  wait_while_locked();
  if (current == nullptr) return kNoContext;
  *device = static_cast<int>(current - cards.data());
  return 0;
}

int cuCheckpointProcessGetState(int pid, int* state) {
  if (has_live_processes() && visit_places(pid, [](const Card&, const SharedCard::Place&) {}) == 0)
    return kNotInitialised;
  return std::ifstream(process_file(pid)) >> *state ? 0 : kNotInitialised;
}
int cuCheckpointProcessLock(int pid, void* /*arguments*/) { return change_state(pid, 0, 1); }
int cuCheckpointProcessCheckpoint(int pid, void* /*arguments*/) {
  note_memory(pid);
  return change_state(pid, 1, 2);
}
int cuCheckpointProcessRestore(int pid, void* /*arguments*/) { return restore(pid); }
int cuCheckpointProcessUnlock(int pid, void* /*arguments*/) { return change_state(pid, 1, 0); }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
