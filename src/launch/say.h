#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gpuseat::launch {

/// Tells the user something. `kind` is "note", "progress", "warning" or "error".
using Say = std::function<void(std::string_view kind, const std::string& text)>;

}  // namespace gpuseat::launch
