#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace gpuseat::config {

/// The one definition of an option, behind its flag, its GPUSEAT_* variable, its key in a file and its help.
struct OptionSpec {
  enum Reach { kEverywhere, kRepeatedEverywhere, kNotInFiles, kFlagOnly, kRepeatedFlag };

  std::string_view name;
  std::string_view value;  ///< a word for the help, or choices such as "own|all|keep"; empty for a switch
  std::string_view help;   ///< empty for an option that only gpuseat itself passes
  Reach reach = kEverywhere;
  char letter = 0;

  [[nodiscard]] bool repeats() const { return reach == kRepeatedEverywhere || reach == kRepeatedFlag; }
  [[nodiscard]] bool in_files() const { return reach <= kRepeatedEverywhere; }
};

using OptionSpecs = std::span<const OptionSpec>;

/// "GPUSEAT_MEM_LIMIT" for "mem-limit".
std::string variable_name(std::string_view option);

/// Where a value came from, strongest first.
enum class Level { kFlag, kVariable, kProfile, kUserFile, kSiteFile };

struct Setting {
  Strings values;
  std::string origin;  ///< "--share", "GPUSEAT_SHARE" or "FILE, line 3: share"
  Level level = Level::kFlag;

  [[nodiscard]] std::string text() const { return join(values, ","); }
  /// An error that shows this value and where it came from.
  [[nodiscard]] Error refuse(std::string_view why, const std::string& remedy) const;

  [[nodiscard]] int as_integer(int least, int most) const;
  /// The position of the value among choices such as "own|all|keep", in any letter case.
  [[nodiscard]] int as_choice(std::string_view choices) const;
  [[nodiscard]] bool as_switch() const;
  /// From "4G", "512MiB" or "1.5GB", all in powers of 1024.
  [[nodiscard]] std::int64_t as_mebibytes() const;
  /// From "90s", "1h30m", "2d", "HH:MM:SS" or "D-HH:MM:SS".
  [[nodiscard]] double as_seconds() const;
  /// The same or a bare number of seconds, from a tenth of a second to an hour.
  [[nodiscard]] double as_interval() const;
};

/// For each option, the value from the strongest place that gives one.
class Settings {
 public:
  void offer(const std::string& name, Setting setting);
  [[nodiscard]] const Setting* find(std::string_view name) const;
  /// What all places give, the strongest first, for an option whose values add up.
  [[nodiscard]] std::vector<Setting> every(std::string_view name) const;
  /// Whether this very call asked for it, by flag or variable, as opposed to a file that serves every call.
  [[nodiscard]] bool asked(std::string_view name) const;

  [[nodiscard]] std::string text(std::string_view name, std::string_view otherwise = "") const;
  [[nodiscard]] std::optional<int> integer(std::string_view name, int least, int most) const;
  [[nodiscard]] bool is_on(std::string_view name) const;

 private:
  std::map<std::string, std::vector<Setting>, std::less<>> settings_;
};

}  // namespace gpuseat::config
