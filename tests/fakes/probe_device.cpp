// Stand-in GPUs under the probes: those of FAKE_NVML that the mask leaves. Work is a sleep, for which a GPU's
// threads take turns. FAKE_SHARED_LINK names the UUIDs of the cards whose copies take turns too.
// FAKE_WRONG_SHARES and FAKE_CRASH_SHARES list the shares at which BF16 goes wrong and at which a product
// fails.
#include <fcntl.h>

#include <array>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "base/environment.h"
#include "base/id_set.h"
#include "base/lists.h"
#include "device.h"
#include "os/descriptor.h"
#include "os/files.h"
#include "os/range_lock.h"
#include "products.h"

namespace probe {
namespace {

using namespace gpuseat;

thread_local int chosen = 0;

std::string variable(const char* name) { return Environment::current().get(name); }

Strings visible_uuids() {
  Strings all;
  for (const std::string& card : split(variable("FAKE_NVML"), ';')) all.push_back(words(card).at(1));
  if (!Environment::current().has("CUDA_VISIBLE_DEVICES") || !variable("FAKE_IGNORES_MASK").empty())
    return all;
  Strings visible = split(variable("CUDA_VISIBLE_DEVICES"), ',');
  for (std::string& entry : visible) {
    if (const auto number = to_int(entry)) entry = all.at(*number);
  }
  return visible;
}

bool under_mps() { return os::exists(variable("CUDA_MPS_PIPE_DIRECTORY") + "/control"); }
int share() {
  return under_mps() ? to_int(variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")).value_or(100) : 100;
}
bool share_is_in(const char* list) { return IdSet::from_list(variable(list)).value_or(IdSet()).has(share()); }

}  // namespace

int device_count() {
  if (!variable("FAKE_CUDA_ERROR").empty()) throw std::runtime_error(variable("FAKE_CUDA_ERROR"));
  return length(visible_uuids());
}

void choose_device(int number) { chosen = number; }

DeviceFacts current_device() { return {visible_uuids().at(chosen), 132 * share() / 200 * 2, under_mps()}; }

struct Lane::Parts {
  std::chrono::microseconds copy_time;
  int device = chosen;
  os::Descriptor link;

  void work(std::chrono::microseconds time) const {
    static std::array<std::mutex, 16> turns;
    const std::lock_guard turn(turns.at(device));
    std::this_thread::sleep_for(time);
  }

  void copy() const {
    std::this_thread::sleep_for(copy_time / 10);  // or the other would never get its turn
    std::optional<os::ByteLock> turn;
    if (link) turn.emplace(link, 0);
    work(copy_time);
  }
};

Lane::Lane(std::size_t bytes) : parts_(new Parts{std::chrono::microseconds(bytes / 2000)}) {
  if (contains(variable("FAKE_SHARED_LINK"), current_device().uuid))
    parts_->link = os::Descriptor::open(variable("HOME") + "/link", O_RDWR | O_CREAT);
}
Lane::~Lane() = default;
void Lane::launch_empty_kernel() { parts_->work(std::chrono::microseconds(100)); }
void Lane::copy_to_host() { parts_->copy(); }
void Lane::copy_to_device() { parts_->copy(); }

std::string cublas_version() { return variable("FAKE_CUBLAS").empty() ? "12.4.5" : variable("FAKE_CUBLAS"); }

std::optional<std::uint64_t> wrong_elements(Format format, Shape shape) {
  if (share_is_in("FAKE_CRASH_SHARES")) throw std::runtime_error("an illegal instruction was encountered");
  return format == Format::kBf16 && share_is_in("FAKE_WRONG_SHARES") ? shape.m : 0;
}

}  // namespace probe
