#pragma once

#include <string>
#include <vector>

#include "base/text.h"

namespace gpuseat {

/// Something that the user should change, though the work can go on.
struct Warning {
  std::string id;  ///< the same in every release, for scripts
  std::string cause;
  std::string remedy;

  [[nodiscard]] std::string text() const { return cause + "; " + remedy; }
  bool operator==(const Warning&) const = default;
};

using Warnings = std::vector<Warning>;

inline Strings texts_of(const Warnings& warnings) {
  Strings texts;
  for (const Warning& warning : warnings) texts.push_back(warning.text());
  return texts;
}

}  // namespace gpuseat
