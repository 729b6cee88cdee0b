#pragma once

#include "base/error.h"

namespace gpuseat::library {

/// Inside the library, an Error's status is one of GPUSEAT_ERROR_*.
inline void require(bool holds, int code, const std::string& cause, const std::string& remedy) {
  if (!holds) throw Error(cause, remedy, code);
}

}  // namespace gpuseat::library
