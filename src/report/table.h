#pragma once

#include <string>
#include <vector>

#include "base/text.h"

namespace gpuseat::report {

/// Rows in aligned columns. The first row is the heading; a column that is empty below it is left out.
std::string aligned(const std::vector<Strings>& rows);

/// Text from a file or another process, with nothing in it that a terminal would act on.
std::string printable(std::string_view text);

}  // namespace gpuseat::report
