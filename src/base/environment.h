#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

namespace gpuseat {

/// Variables to set, or to remove where the value is absent.
using EnvironmentChanges = std::map<std::string, std::optional<std::string>>;

/// A process's variables as a value, so that decisions can be tested on any environment.
class Environment {
 public:
  Environment() = default;
  static Environment current();
  /// From NAME=VALUE entries that end in NUL, as in /proc/PID/environ.
  static Environment from_block(std::string_view block);

  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(name); }
  [[nodiscard]] std::optional<std::string> find(std::string_view name) const;
  /// The value, or empty text when the variable is not set.
  [[nodiscard]] std::string get(std::string_view name) const { return find(name).value_or(""); }
  [[nodiscard]] std::optional<int> number(std::string_view name) const { return to_int(get(name)); }
  /// NAME=VALUE entries, for a new process.
  [[nodiscard]] Strings entries() const;

  void set(const std::string& name, const std::string& value) { values_[name] = value; }
  void apply(const EnvironmentChanges& changes);
  void remove_starting_with(std::string_view prefix);

 private:
  void add_entry(std::string_view entry);

  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace gpuseat
