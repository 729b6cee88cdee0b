// gpuseat-products prints "ready UUID MPS SMS CUBLAS". For each line of its input it then prints, for each
// format, "done FORMAT ELEMENTS WRONG", which counts only the products that the card offers.
#include <array>
#include <iostream>

#include "device.h"
#include "products.h"

namespace {

using probe::Format;
using probe::Shape;

/// Thin, square and odd ones, since cuBLAS picks a kernel by the shape.
constexpr auto kShapes = std::to_array<Shape>({{1000, 16, 2048},
                                               {2048, 2048, 2048},
                                               {512, 512, 512},
                                               {1024, 1024, 1024},
                                               {4096, 64, 1024},
                                               {64, 4096, 1024},
                                               {768, 3072, 768},
                                               {3072, 768, 3072},
                                               {1000, 128, 2048},
                                               {256, 256, 4096},
                                               {4096, 4096, 256},
                                               {1000, 1000, 1000},
                                               {2048, 32, 2048},
                                               {128, 128, 128},
                                               {1536, 1536, 1536},
                                               {8192, 256, 512}});

void check(Format format, const char* name) {
  std::uint64_t elements = 0;
  std::uint64_t wrong = 0;
  for (Shape shape : kShapes) {
    if (format == Format::kFp8) shape = {shape.m / 16 * 16, shape.n / 16 * 16, shape.k / 16 * 16};
    const auto count = probe::wrong_elements(format, shape);
    if (count) elements += shape.m * shape.n;
    wrong += count.value_or(0);
  }
  std::cout << "done " << name << ' ' << elements << ' ' << wrong << '\n' << std::flush;
}

}  // namespace

int main() {
  try {
    const probe::DeviceFacts device = probe::current_device();
    const std::string version = probe::cublas_version();
    std::cout << "ready " << device.uuid << ' ' << device.under_mps << ' ' << device.multiprocessors << ' '
              << version << '\n'
              << std::flush;
    for (std::string line; std::getline(std::cin, line);) {
      check(Format::kFp16, "fp16");
      check(Format::kBf16, "bf16");
      check(Format::kFp8, "fp8");
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
