// gpuseat.h for C++11 and later: plans free themselves, and failures are exceptions.
#pragma once

#include <gpuseat/gpuseat.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace gpuseat {
inline namespace v1 {

// NOLINTBEGIN(modernize-use-nodiscard): C++11 has no such attribute

class Failure : public std::runtime_error {
 public:
  explicit Failure(int code) : std::runtime_error(gpuseat_last_error()), code_(code) {}

  /// One of GPUSEAT_ERROR_*.
  int code() const { return code_; }

  static void unless_ok(int code) {
    if (code != GPUSEAT_OK) throw Failure(code);
  }

 private:
  int code_;
};

inline std::string version() { return gpuseat_version(); }

/// These return the warnings.
inline std::string seat_process(int local_rank, int local_size, const std::string& options = "") {
  Failure::unless_ok(gpuseat_seat_process(local_rank, local_size, options.c_str()));
  return gpuseat_process_warnings();
}

inline std::string seat_launched_process(const std::string& options = "") {
  Failure::unless_ok(gpuseat_seat_launched_process(options.c_str()));
  return gpuseat_process_warnings();
}

inline gpuseat_place locate_thread() {
  gpuseat_place place{};
  Failure::unless_ok(gpuseat_locate_thread(&place));
  return place;
}

class Plan {
 public:
  explicit Plan(int seats, const std::string& options = "") {
    gpuseat_plan* plan = nullptr;
    Failure::unless_ok(gpuseat_plan_create(seats, options.c_str(), &plan));
    plan_.reset(plan, gpuseat_plan_destroy);
  }

  std::string get(int seat, const std::string& key) const {
    const char* value = "";
    Failure::unless_ok(gpuseat_plan_get(plan_.get(), seat, key.c_str(), &value));
    return value;
  }

  void seat_thread(int seat) const { Failure::unless_ok(gpuseat_seat_thread(plan_.get(), seat)); }
  void check_thread(int seat) const { Failure::unless_ok(gpuseat_check_thread(plan_.get(), seat)); }

 private:
  std::shared_ptr<const gpuseat_plan> plan_;
};

// NOLINTEND(modernize-use-nodiscard)

}  // namespace v1
}  // namespace gpuseat
