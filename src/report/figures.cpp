#include "report/figures.h"

#include <array>
#include <cmath>
#include <ctime>

#include "base/text.h"

namespace gpuseat::report {

std::string percent_text(std::optional<double> percent) {
  return percent ? sformat("{:.0f}%", *percent) : "-";
}

std::string memory_text(std::optional<double> mebibytes) {
  return mebibytes && *mebibytes >= 1024 ? sformat("{:.1f} GiB", *mebibytes / 1024)
                                         : amount_text(mebibytes, "MiB");
}

std::string amount_text(std::optional<double> amount, std::string_view unit) {
  return amount ? std::string(trim(sformat("{:.0f} {}", *amount, unit))) : "-";
}

std::string time_text(double seconds_since_1970) {
  const auto seconds = static_cast<std::time_t>(seconds_since_1970);
  std::tm parts{};
  std::array<char, 40> text{};
  ::gmtime_r(&seconds, &parts);
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &parts)};
}

std::optional<double> rounded(std::optional<double> value) {
  return value ? std::optional(std::round(*value * 100) / 100) : std::nullopt;
}

}  // namespace gpuseat::report
