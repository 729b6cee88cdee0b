#pragma once

namespace gpuseat::driver {

/// Spells CUDA_VISIBLE_DEVICES in UUIDs, for the first cuInit to read. numbers.h says why.
void show_uuids();

/// The same for as long as it lives, so that the program and its children go on seeing numbers.
class UuidsShown {
 public:
  UuidsShown();
  UuidsShown(const UuidsShown&) = delete;
  UuidsShown& operator=(const UuidsShown&) = delete;
  ~UuidsShown();

 private:
  char* numbers_ = nullptr;
};

}  // namespace gpuseat::driver
