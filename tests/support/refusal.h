#pragma once

#include <functional>

#include "base/error.h"

namespace gpuseat::test {

/// The message of the Error that it throws, or "accepted".
inline std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace gpuseat::test
