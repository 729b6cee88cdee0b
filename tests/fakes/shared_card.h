// What the processes on one stand-in card share: a file named by its UUID in the directory FAKE_CUDA_CARDS.
// A process has its place for as long as it locks that byte, so what a killed one held is free at once.
#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

class SharedCard {
 public:
  struct Place {
    std::atomic<std::int64_t> bytes;
    std::atomic<std::int64_t> contexts;
    std::atomic<double> launching_until;
    std::atomic<int> pid;
    std::atomic<bool> in_host_memory;
  };
  using Places = std::array<Place, 512>;

  /// Without the variable, the card is this process's alone.
  explicit SharedCard(const std::string& uuid) {
    const char* directory = std::getenv("FAKE_CUDA_CARDS");  // NOLINT(concurrency-mt-unsafe)
    file_ = directory == nullptr
                ? ::memfd_create("card", MFD_CLOEXEC)
                : ::open((directory + ("/" + uuid)).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (::ftruncate(file_, sizeof(Places)) != 0) std::abort();
    places_ =
        static_cast<Places*>(::mmap(nullptr, sizeof(Places), PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0));
  }
  SharedCard(const SharedCard&) = delete;
  SharedCard& operator=(const SharedCard&) = delete;
  ~SharedCard() {
    ::munmap(places_, sizeof(Places));
    ::close(file_);
  }

  [[nodiscard]] const Places& places() const { return *places_; }

  Place& own() {
    for (int at = 0; own_ < 0; ++at) {
      struct flock byte = {F_WRLCK, SEEK_SET, at, 1};
      if (::fcntl(file_, F_SETLK, &byte) != 0) continue;
      own_ = at;
      places_->at(at).bytes = places_->at(at).contexts = 0;
      places_->at(at).in_host_memory = false;
      places_->at(at).pid = ::getpid();
    }
    return places_->at(own_);
  }

  /// Those of the processes that run.
  [[nodiscard]] std::vector<Place*> taken() const {
    std::vector<Place*> found;
    for (int at = 0; at < static_cast<int>(places_->size()); ++at) {
      struct flock byte = {F_WRLCK, SEEK_SET, at, 1};
      if (places_->at(at).pid != 0 &&
          (at == own_ || (::fcntl(file_, F_GETLK, &byte) == 0 && byte.l_type != F_UNLCK)))
        found.push_back(&places_->at(at));
    }
    return found;
  }

  [[nodiscard]] std::int64_t total(std::atomic<std::int64_t> Place::*amount) const {
    std::int64_t sum = 0;
    for (const Place* place : taken()) sum += place->in_host_memory ? 0 : (place->*amount).load();
    return sum;
  }

  /// False if the total would pass `most`.
  bool take(std::atomic<std::int64_t> Place::*amount, std::int64_t more, std::int64_t most) {
    ::flock(file_, LOCK_EX);
    Place& place = own();
    const bool fits = more <= most - total(amount);
    if (fits) place.*amount += more;
    ::flock(file_, LOCK_UN);
    return fits;
  }

 private:
  int file_ = -1;
  Places* places_ = nullptr;
  int own_ = -1;
};
