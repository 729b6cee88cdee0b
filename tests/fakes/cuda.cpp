// A stand-in for libcuda.so.1, with those cards of FAKE_NVML that the mask leaves when it starts.
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int kNotInitialised = 3;
constexpr int kNoDevice = 100;
constexpr int kNoContext = 201;

struct Card {
  unsigned bus = 0;
  std::string uuid;
};

std::mutex guard;
std::vector<Card> cards;
thread_local Card* current = nullptr;

std::vector<Card> visible_cards() {
  const char* list = std::getenv("FAKE_NVML");             // NOLINT(concurrency-mt-unsafe)
  const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  std::vector<Card> all;
  std::istringstream lines(list == nullptr ? "" : list);
  for (std::string line; std::getline(lines, line, ';');) {
    Card& card = all.emplace_back();
    std::istringstream(line) >> std::hex >> card.bus >> card.uuid;
  }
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

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned /*flags*/) {
  const std::lock_guard lock(guard);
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

int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &cards.at(device);
  return 0;
}

int cuCtxSetCurrent(void* context) {
  current = static_cast<Card*>(context);
  return 0;
}

int cuCtxGetDevice(int* device) {
  if (current == nullptr) return kNoContext;
  *device = static_cast<int>(current - cards.data());
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
