#include "driver/mask.h"

#include <cstdlib>
#include <cstring>

#include "driver/numbers.h"
#include "driver/variables.h"

// Threads may read the variables meanwhile, since glibc replaces a value with one store and frees nothing.
// NOLINTBEGIN(concurrency-mt-unsafe)
namespace gpuseat::driver {
namespace {

/// A copy of the mask from before, if it has changed.
char* swap_in_uuids() {
  const char* mask = std::getenv(kMaskVariable);
  const char* pairs = std::getenv(kNumbersVariable);
  if (mask == nullptr || pairs == nullptr) return nullptr;
  std::size_t size = 0;
  respell(mask, pairs, Spelling::kUuids, [&](std::string_view piece) { size += piece.size(); });
  char* uuids = static_cast<char*>(std::calloc(size + 1, 1));
  if (uuids == nullptr) return nullptr;
  char* end = uuids;
  respell(mask, pairs, Spelling::kUuids,
          [&](std::string_view piece) { end = std::ranges::copy(piece, end).out; });
  char* before = std::strcmp(mask, uuids) == 0 ? nullptr : ::strdup(mask);
  if (before != nullptr) ::setenv(kMaskVariable, uuids, 1);
  std::free(uuids);
  return before;
}

}  // namespace

void show_uuids() { std::free(swap_in_uuids()); }

UuidsShown::UuidsShown() : numbers_(swap_in_uuids()) {}

UuidsShown::~UuidsShown() {
  if (numbers_ != nullptr) ::setenv(kMaskVariable, numbers_, 1);
  std::free(numbers_);
}

}  // namespace gpuseat::driver
// NOLINTEND(concurrency-mt-unsafe)
