// What the CUDA examples share: checked calls, device memory, options and ranks.
#pragma once

#include <cuda_runtime.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <unistd.h>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) throw std::runtime_error(std::string(what) + ": " + cudaGetErrorString(status));
}
#define CUDA(call) check((call), #call)

template <typename Item>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count) : count_(count) {
    Item* raw = nullptr;
    CUDA(cudaMalloc(&raw, count * sizeof(Item)));
    items_.reset(raw);
  }
  explicit DeviceArray(const std::vector<Item>& host) : DeviceArray(host.size()) { upload(host); }

  Item* get() const { return items_.get(); }
  void clear() { CUDA(cudaMemsetAsync(get(), 0, count_ * sizeof(Item))); }
  void upload(const std::vector<Item>& host) {
    CUDA(cudaMemcpy(get(), host.data(), count_ * sizeof(Item), cudaMemcpyHostToDevice));
  }
  std::vector<Item> download() const {
    std::vector<Item> host(count_);
    CUDA(cudaMemcpy(host.data(), get(), count_ * sizeof(Item), cudaMemcpyDeviceToHost));
    return host;
  }

 private:
  struct Free {
    void operator()(Item* items) const { cudaFree(items); }
  };
  std::size_t count_;
  std::unique_ptr<Item, Free> items_;
};

/// Reads `--name number` pairs over these defaults. A name alone means 1; `named` are words for numbers.
inline std::map<std::string, double> read_options(int count, char** words,
                                                  std::map<std::string, double> options, const char* usage,
                                                  const std::map<std::string, double>& named = {}) {
  for (int i = 1; i < count; ++i) {
    const auto option = options.find(words[i]);
    if (option == options.end())
      throw std::runtime_error(std::string("unknown option ") + words[i] + "\n" + usage);
    option->second = 1;
    if (i + 1 == count || std::string(words[i + 1]).rfind("--", 0) == 0) continue;
    if (named.count(words[i + 1]) > 0) {
      option->second = named.at(words[++i]);
      continue;
    }
    char* end = nullptr;
    option->second = std::strtod(words[++i], &end);
    if (*end != '\0' || !(option->second >= 0 && option->second <= 1e9)) {
      throw std::runtime_error(option->first + " needs a number from 0 to 1e9\n" + usage);
    }
  }
  return options;
}

/// Whether the current device is reached through MPS: 1, 0, or -1 with a toolkit that cannot tell.
inline int mps_attached() {
  int attached = -1;
#if CUDART_VERSION >= 12030
  int device = 0;
  CUDA(cudaGetDevice(&device));
  CUDA(cudaDeviceGetAttribute(&attached, cudaDevAttrMpsEnabled, device));
#endif
  return attached;
}

/// The MPI job, or this process alone when no launcher started it: MPI_Init alone takes a third of a second.
class Ranks {
 public:
  Ranks() {
#ifdef WITH_MPI
    joined_ = std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr ||
              std::getenv("PMI_ID") != nullptr;
    if (!joined_) return;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
#endif
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
#ifdef WITH_MPI
    // A rank that fails must not wait here for the others.
    if (joined_ && std::uncaught_exceptions() == 0) MPI_Finalize();
#endif
  }

  double sum(double value) const {
#ifdef WITH_MPI
    if (joined_) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
#endif
    return value;
  }
  void barrier() const { sum(0); }

  /// The first item of a rank's part, when `count` items are divided evenly.
  int start_of(int part, int count) const {
    return static_cast<int>(static_cast<long long>(count) * part / size);
  }

  /// Gives every rank the parts that the others hold.
  template <typename Item>
  void exchange([[maybe_unused]] std::vector<Item>& items) const {
#ifdef WITH_MPI
    if (!joined_) return;
    std::vector<int> starts;
    std::vector<int> lengths;
    for (int part = 0; part < size; ++part) {
      const int count = static_cast<int>(items.size());
      starts.push_back(start_of(part, count) * static_cast<int>(sizeof(Item)));
      lengths.push_back(start_of(part + 1, count) * static_cast<int>(sizeof(Item)) - starts.back());
    }
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, items.data(), lengths.data(), starts.data(), MPI_BYTE,
                   MPI_COMM_WORLD);
#endif
  }

  /// Sends `lowest` to the rank before and `highest` to the one after, and receives theirs.
  void swap_with_neighbours([[maybe_unused]] const double* lowest, [[maybe_unused]] const double* highest,
                            [[maybe_unused]] double* from_before, [[maybe_unused]] double* from_after,
                            [[maybe_unused]] int count) const {
#ifdef WITH_MPI
    if (!joined_) return;
    const int before = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    const int after = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(lowest, count, MPI_DOUBLE, before, 0, from_after, count, MPI_DOUBLE, after, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(highest, count, MPI_DOUBLE, after, 0, from_before, count, MPI_DOUBLE, before, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#endif
  }

  int rank = 0;
  int size = 1;

 private:
  [[maybe_unused]] bool joined_ = false;
};

/// Waits for the copies that `gpuseat tune` started with this one, so that all are timed side by side.
inline void meet_other_copies() {
  const char* directory = std::getenv("GPUSEAT_MEETING_DIR");
  const char* size = std::getenv("GPUSEAT_MEETING_SIZE");
  if (directory == nullptr || size == nullptr) return;
  std::ofstream(std::filesystem::path(directory) / std::to_string(getpid())).flush();
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (std::distance(std::filesystem::directory_iterator(directory), {}) < std::stoi(size)) {
    if (std::chrono::steady_clock::now() > give_up) throw std::runtime_error("the other copies did not come");
    usleep(1000);
  }
}

/// Runs a program's body, and turns an exception into a message and status 2.
template <typename Body>
int guarded(const char* program, Body body) {
  try {
    return body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", program, error.what());
    return 2;
  }
}
