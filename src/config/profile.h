#pragma once

#include "base/environment.h"
#include "config/options.h"

/// A profile is a small TOML file with what `gpuseat tune` or a batch found.
namespace gpuseat::config {

/// ~/.config/gpuseat.
std::string user_directory(const Environment& env);

/// A name with a slash, or one that ends in .toml, is a path. Throws for a name that no file can have.
std::string profile_path(const Setting& name, const Environment& env);

/// Adds its options, and its other keys as "profile-KEY".
void add_profile(Settings& settings, const Setting& name, const Environment& env);

/// Saves the profile with the sharing options of `options`. One of the same name is kept as NAME.toml.old.
void save_profile(const std::string& path, const Profile& profile, const SharingOptions& options,
                  std::optional<double> gain, const Strings& command);

}  // namespace gpuseat::config
