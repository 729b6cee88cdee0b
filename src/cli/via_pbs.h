#pragma once

#include <string_view>

namespace gpuseat::cli {

/// Called by a name that begins so, gpuseat stands in for rsh. Hydra takes only one word for that.
inline constexpr std::string_view kRshName = "gpuseat-rsh-";

}  // namespace gpuseat::cli
