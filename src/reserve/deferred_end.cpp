#include "reserve/deferred_end.h"

#include <csignal>

namespace gpuseat::reserve {
namespace {

volatile std::sig_atomic_t was_asked_to_end = 0;

void handle_sigterm(void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGTERM, &action, nullptr);
}

}  // namespace

DeferredEnd::DeferredEnd(bool is_background) {
  struct sigaction before {};
  is_caught_ = is_background && ::sigaction(SIGTERM, nullptr, &before) == 0 && before.sa_handler == SIG_DFL;
  was_asked_to_end = 0;
  if (is_caught_) handle_sigterm([](int) { was_asked_to_end = 1; });
}

DeferredEnd::~DeferredEnd() {
  if (is_caught_) handle_sigterm(SIG_DFL);
  if (was_asked_to_end != 0 && !is_forgotten_) static_cast<void>(std::raise(SIGTERM));
}

}  // namespace gpuseat::reserve
