#pragma once

#include <cstdint>

#include "driver/functions.h"
#include "driver/page.h"

/// The library's side of the page. Without one, none of this does anything.
namespace gpuseat::driver {

/// Attaches the page that the variables name, and counts this process once.
void join_page();
void count_context();
void count_lost_kernel();

/// Waits while the task is held, and counts the launch. It calls no driver, so a graph's capture goes on.
void pass_gate(bool is_graph);

/// Lasts for one call that starts CUDA, or makes or ends a context. It first waits while the task is in line.
class Opening {
 public:
  Opening();
  Opening(const Opening&) = delete;
  Opening& operator=(const Opening&) = delete;
  ~Opening();

 private:
  SharedPage* page_;
};

template <typename... Arguments>
int call_in_line(Function function, Arguments... arguments) {
  const Opening opening;
  return call(function, arguments...);
}

/// One call that asks for memory or a context, through all its attempts.
class Request {
 public:
  /// `bytes` is 0 for a context.
  Request(bool is_context, std::uint64_t bytes);
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request();

  /// After an attempt. True once it is time for another; false if the program is to get this status.
  bool should_retry(int status);

 private:
  void describe(Failure& failure, int status) const;
  bool take_place(int status);

  SharedPage* page_;
  bool is_context_;
  std::uint64_t bytes_;
  std::uint32_t verdicts_ = 0;  ///< from before the attempt, so that room made meanwhile is not missed
  std::uint32_t refusals_ = 0;
  Nanoseconds since_ = 0;
  Waiter* place_ = nullptr;
  Nanoseconds place_until_ = 0;
};

template <typename Attempt>
int request(bool is_context, std::uint64_t bytes, const Attempt& attempt) {
  Request asked(is_context, bytes);
  int status = attempt();
  while (asked.should_retry(status)) status = attempt();
  return status;
}

}  // namespace gpuseat::driver
