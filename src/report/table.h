#pragma once

#include <string>
#include <vector>

#include "base/text.h"

namespace gpuseat::report {

/// Rows in aligned columns. The first row is the heading; a column that is empty below it is left out.
std::string aligned(const std::vector<Strings>& rows);

/// Text from a file or another process, with nothing in it that a terminal would act on.
std::string printable(std::string_view text);

/// These count a terminal's columns, of which a wide letter takes two and an accent none.
int display_width(std::string_view text);
/// Cut, or filled with spaces.
std::string fitted(std::string_view text, int width);
/// As many pieces on a line as fit.
Strings wrapped(const Strings& pieces, std::string_view separator, int width);
std::string paragraph(std::string_view text, std::string_view indent, int width = 100);

}  // namespace gpuseat::report
