#pragma once

#include <span>
#include <string_view>

/// For each parser, a function that feeds it any bytes. It may refuse them with an Error; any other exception
/// is a finding, as is a result that breaks what the function checks.
namespace gpuseat::fuzz {

struct Target {
  std::string_view name;
  void (*feed)(std::string_view bytes);

  void run(std::string_view bytes) const;
};

std::span<const Target> targets();

}  // namespace gpuseat::fuzz
