// What the probes need of a GPU. Each call throws std::runtime_error when it fails.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace probe {

int device_count();
/// For the calling thread alone.
void choose_device(int number);

struct DeviceFacts {
  std::string uuid;
  int multiprocessors = 0;  ///< that this process may use
  bool under_mps = false;
};

/// Where the calling thread's work really goes.
DeviceFacts current_device();

/// A stream with a pinned buffer on the host and one on the current device. Each call returns when its work
/// is done.
class Lane {
 public:
  explicit Lane(std::size_t bytes);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane();

  void launch_empty_kernel();
  void copy_to_host();
  void copy_to_device();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace probe
