#pragma once

#include <string>
#include <vector>

#include "base/text.h"

namespace gpuseat::config {

/// One value of a TOML file, as text.
struct TomlEntry {
  Strings key;         ///< its tables, then its own name
  Strings values;      ///< one, or the items of an array; none for an empty table
  std::string origin;  ///< "FILE, line N"
};

/// The version of the settings format that this release reads. A file may say `version = 1`.
inline constexpr int kSettingsVersion = 1;

/// Throws for a file that is missing, broken, too large or from a newer release.
std::vector<TomlEntry> read_toml_file(const std::string& path);

/// A TOML string for a note. What is not plain ASCII becomes a question mark.
std::string toml_text(std::string text);

}  // namespace gpuseat::config
