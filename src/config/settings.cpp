#include "config/settings.h"

#include <cmath>

#include "base/lists.h"

namespace gpuseat::config {
namespace {

constexpr std::string_view kNumberLetters = "0123456789.";

/// Takes the leading run of letters that are, or are not, part of a number.
std::string_view take(std::string_view& text, bool number) {
  const auto stop = number ? text.find_first_not_of(kNumberLetters) : text.find_first_of(kNumberLetters);
  const std::string_view run = text.substr(0, stop);
  text.remove_prefix(run.size());
  return trim(run);
}

std::optional<double> clock_seconds(const std::string& text) {
  const Strings halves = split(text, '-');
  const Strings fields = split(halves.back(), ':');
  if (halves.size() > 2 || fields.size() != 3) return std::nullopt;
  const int days = halves.size() == 2 ? to_int(halves.front()).value_or(-1) : 0;
  const int hours = to_int(fields[0]).value_or(-1);
  const int minutes = to_int(fields[1]).value_or(-1);
  const int seconds = to_int(fields[2]).value_or(-1);
  if (std::min({days, hours, minutes, seconds}) < 0 || std::max(minutes, seconds) > 59) return std::nullopt;
  return ((days * 24.0 + hours) * 60 + minutes) * 60 + seconds;
}

std::optional<double> unit_seconds(std::string_view text) {
  const std::map<std::string_view, double> units{{"ms", 0.001}, {"s", 1},    {"m", 60},
                                                 {"min", 60},   {"h", 3600}, {"d", 86400}};
  double total = 0;
  while (!text.empty()) {
    const auto amount = to_double(take(text, true));
    const auto unit = units.find(take(text, false));
    if (!amount || unit == units.end()) return std::nullopt;
    total += *amount * unit->second;
  }
  return total;
}

}  // namespace

std::string variable_name(std::string_view option) {
  std::string name = "GPUSEAT_" + upper(option);
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

Error Setting::refuse(std::string_view why, const std::string& remedy) const {
  return {sformat("{} {} {}", origin, quoted(text()), why), remedy};
}

int Setting::as_integer(int least, int most) const {
  const auto number = to_int(text());
  if (number && *number >= least && *number <= most) return *number;
  throw refuse(number ? "is out of range" : "is not a usable number",
               sformat("give a whole number from {} to {}", least, most));
}

int Setting::as_choice(std::string_view choices) const {
  const Strings all = split(choices, '|');
  const int chosen = position(all, lower(trim(text())));
  if (chosen < 0) throw refuse("is not a choice", "use one of " + join(all, ", "));
  return chosen;
}

bool Setting::as_switch() const { return as_choice("false|true|0|1|no|yes|off|on") % 2 == 1; }

std::int64_t Setting::as_mebibytes() const {
  const std::string whole = lower(trim(text()));
  std::string_view rest = whole;
  const double amount = to_double(take(rest, true)).value_or(0);
  const std::size_t power =
      rest.empty() ? std::string::npos : std::string_view("mgt").find(trim(rest).front());
  const bool has_unit =
      power != std::string::npos && holds<std::string_view>({"", "b", "i", "ib"}, trim(rest).substr(1));
  const double mebibytes = has_unit ? amount * std::pow(1024, power) : 0;
  if (mebibytes < 1 || mebibytes > 1e9)
    throw refuse("is not a usable size", "give a number and a unit, such as 4G or 512M");
  return static_cast<std::int64_t>(mebibytes);
}

double Setting::as_seconds() const {
  constexpr double kYear = 366 * 86400.0;
  const std::string whole = lower(trim(text()));
  const auto seconds = contains(whole, ":") ? clock_seconds(whole) : unit_seconds(whole);
  if (!seconds || *seconds <= 0 || *seconds > kYear) {
    // Schedulers disagree on what "90" and "1:30" mean.
    throw refuse("is not a usable time",
                 "give units, such as 90s, 45m, 1h30m or 2d, or HH:MM:SS, up to a year");
  }
  return *seconds;
}

double Setting::as_interval() const {
  const auto bare = to_double(trim(text()));
  const double seconds = bare ? *bare : as_seconds();
  if (seconds < 0.1 || seconds > 3600)
    throw refuse("is not a usable interval", "give from 0.1 to 3600 seconds");
  return seconds;
}

void Settings::offer(const std::string& name, Setting setting) {
  std::vector<Setting>& offers = settings_[name];
  const auto weaker =
      std::ranges::find_if(offers, [&](const Setting& other) { return other.level > setting.level; });
  offers.insert(weaker, std::move(setting));
}

std::vector<Setting> Settings::every(std::string_view name) const {
  const auto found = settings_.find(name);
  return found == settings_.end() ? std::vector<Setting>() : found->second;
}

const Setting* Settings::find(std::string_view name) const {
  const auto found = settings_.find(name);
  return found == settings_.end() ? nullptr : &found->second.front();
}

bool Settings::asked(std::string_view name) const {
  const Setting* setting = find(name);
  return setting != nullptr && setting->level <= Level::kVariable;
}

std::string Settings::text(std::string_view name, std::string_view otherwise) const {
  const Setting* setting = find(name);
  return setting == nullptr ? std::string(otherwise) : setting->text();
}

std::optional<int> Settings::integer(std::string_view name, int least, int most) const {
  const Setting* setting = find(name);
  if (setting == nullptr) return std::nullopt;
  return setting->as_integer(least, most);
}

bool Settings::is_on(std::string_view name) const {
  const Setting* setting = find(name);
  return setting != nullptr && setting->as_switch();
}

}  // namespace gpuseat::config
