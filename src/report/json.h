#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

/// For the few files that write JSON: the library's header is slow to compile.
#include "base/text.h"

namespace gpuseat::report {

using Json = nlohmann::ordered_json;

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

/// Bytes that are not UTF-8, as in a path or a process name, become U+FFFD.
inline std::string dump(const Json& document, int indent = 2) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// A spreadsheet takes a cell that begins with one of these for a formula, even in quotes.
inline std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  std::string text = value.get<std::string>();
  if (!text.empty() && (contains("\t\r\n", text.substr(0, 1)) || trim(text).find_first_of("=+-@") == 0))
    text.insert(0, "'");
  return text.find_first_of(",;\t\"\r\n") == std::string::npos ? text
                                                               : "\"" + replaced(text, "\"", "\"\"") + "\"";
}

}  // namespace gpuseat::report
