#pragma once

#include "measure/bench.h"

namespace gpuseat::measure {

inline constexpr int kLowestShare = 13;  // below it, older cuBLAS crashes

struct Products {
  std::string format;
  std::uint64_t elements = 0;
  std::uint64_t wrong = 0;
};

struct ShareResult {
  int share = 100;
  int multiprocessors = 0;
  std::vector<Products> products;
  std::string failure;  ///< why it could not be checked, if so

  [[nodiscard]] bool is_right() const;
};

/// For one kind of GPU.
struct ShareSurvey {
  Gpu gpu;
  std::string driver;
  std::string cublas;
  std::vector<ShareResult> results;  ///< lowest share first
  IdSet verified;
  std::string record;  ///< where it was saved
};

/// Checks every share on one GPU of each kind, and saves the records.
std::vector<ShareSurvey> verify_shares(const BenchOptions& request);

}  // namespace gpuseat::measure
