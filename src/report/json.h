#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

/// For the few files that write JSON: the library's header is slow to compile.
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

}  // namespace gpuseat::report
