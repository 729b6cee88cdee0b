// libFuzzer's way in. GPUSEAT_FUZZ names the target.
#include <stdexcept>

#include "base/environment.h"
#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  static const std::string chosen = gpuseat::Environment::current().get("GPUSEAT_FUZZ");
  for (const gpuseat::fuzz::Target& target : gpuseat::fuzz::targets()) {
    if (target.name != chosen) continue;
    target.run({bytes, size});
    return 0;
  }
  throw std::invalid_argument("GPUSEAT_FUZZ names no target");
}
