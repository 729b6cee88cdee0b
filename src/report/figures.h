#pragma once

#include <optional>
#include <string>

/// Measurements for people. What is unknown is a hyphen.
namespace gpuseat::report {

std::string percent_text(std::optional<double> percent);
/// "518 MiB", "79.6 GiB".
std::string memory_text(std::optional<double> mebibytes);
/// A whole number and its unit.
std::string amount_text(std::optional<double> amount, std::string_view unit);
/// In UTC, as "2026-12-26T04:07:42Z".
std::string time_text(double seconds_since_1970);
/// To the hundredth, for JSON and CSV.
std::optional<double> rounded(std::optional<double> value);

}  // namespace gpuseat::report
