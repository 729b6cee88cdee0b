// Matrix products by cuBLAS, checked against exact ones.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace probe {

enum class Format { kFp16, kBf16, kFp8 };

struct Shape {
  int m;
  int n;
  int k;
};

std::string cublas_version();
/// How many elements came out wrong or were never written. Nothing if the card has no such product.
std::optional<std::uint64_t> wrong_elements(Format format, Shape shape);

}  // namespace probe
