#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include "base/text.h"

namespace gpuseat {

std::string vsformat(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace gpuseat
