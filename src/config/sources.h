#pragma once

#include <vector>

#include "base/environment.h"
#include "config/settings.h"
#include "config/toml_file.h"

namespace gpuseat::config {

/// An entry under [script], [queues] or [reserve], which the command that needs it interprets.
struct TableEntry {
  TomlEntry entry;
  Level level = Level::kUserFile;
};

/// Adds the GPUSEAT_* variables of these options.
void add_variables(Settings& settings, OptionSpecs options, const Environment& env);

/// Adds the seating options of the user's file and the site's, and returns the entries of their tables.
std::vector<TableEntry> add_files(Settings& settings, const Environment& env);

/// A key as options are named: in lower case, with hyphens.
std::string normal_key(std::string_view key);

/// Where a site keeps its files: beside this installation, then the system's place.
Strings site_directories();

}  // namespace gpuseat::config
