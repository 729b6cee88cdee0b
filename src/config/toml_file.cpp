#include "config/toml_file.h"

#include <toml++/toml.h>

#include <algorithm>

#include "base/error.h"
#include "os/files.h"

namespace gpuseat::config {
namespace {

std::string origin_of(const std::string& path, const toml::source_region& where) {
  return sformat("{}, line {}", path, where.begin.line);
}

std::string text_of(const toml::node& value, const std::string& origin) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* number = value.as_integer()) return std::to_string(number->get());
  if (const auto* number = value.as_floating_point()) return sformat("{}", number->get());
  if (const auto* truth = value.as_boolean()) return truth->get() ? "true" : "false";
  if (const auto* time = value.as_time()) {
    return sformat("{}:{:02}:{:02}", +time->get().hour, +time->get().minute, +time->get().second);
  }
  throw Error(origin + ": this kind of value is not a setting",
              "write text, a number, true, false or a list of them");
}

// NOLINTNEXTLINE(misc-no-recursion): the caller limits the depth
void flatten(const toml::table& table, const Strings& above, const std::string& path,
             std::vector<TomlEntry>& entries) {
  for (const auto& [name, value] : table) {
    TomlEntry entry{above, {}, origin_of(path, value.source())};
    entry.key.emplace_back(name.str());
    if (const auto* inner = value.as_table()) {
      flatten(*inner, entry.key, path, entries);
      if (!inner->empty()) continue;
    } else if (const auto* list = value.as_array()) {
      for (const toml::node& item : *list) entry.values.push_back(text_of(item, entry.origin));
    } else {
      entry.values.push_back(text_of(value, entry.origin));
    }
    entries.push_back(std::move(entry));
  }
}

}  // namespace

std::string toml_text(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char letter) { return letter < ' ' || letter > '~'; }, '?');
  return "\"" + replaced(replaced(text, "\\", "\\\\"), "\"", "\\\"") + "\"";
}

std::vector<TomlEntry> read_toml_file(const std::string& path) {
  const std::string text =
      os::read_user_file(path, "settings file", os::kMebibyte, "name a TOML file that you can read");
  // toml++ recurses once for each dot of a key, without a limit of its own.
  constexpr int kMostDots = 256;
  for (const std::string& line : split(text, '\n')) {
    if (std::count(line.begin(), line.end(), '.') > kMostDots) {
      throw Error(sformat("{} has a line with more than {} dots", path, kMostDots), "shorten that line");
    }
  }
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Error(sformat("{}: {}", origin_of(path, error.source()), error.description()),
                "correct that line; text needs quotes, as in mps = \"off\"");
  }
  if (const toml::node* version = table.get("version")) {
    if (version->value<int>() != kSettingsVersion) {
      throw Error(sformat("{}: this gpuseat reads settings of version {} only",
                          origin_of(path, version->source()), kSettingsVersion),
                  sformat("use a newer gpuseat, or write version = {} without quotes", kSettingsVersion));
    }
    table.erase("version");
  }
  std::vector<TomlEntry> entries;
  flatten(table, {}, path, entries);
  return entries;
}

}  // namespace gpuseat::config
