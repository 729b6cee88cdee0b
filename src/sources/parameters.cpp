#include "sources/parameters.h"

#include <glob.h>

#include <cmath>
#include <memory>

#include "base/pattern.h"
#include "os/files.h"
#include "sources/task_file.h"

namespace gpuseat::sources {
namespace {

bool is_plain_number(const std::string& text) {
  return text.size() < 16 && text.find_first_not_of("-.0123456789") == std::string::npos && to_double(text);
}

int decimals_of(const std::string& number) {
  return contains(number, ".") ? length(number) - static_cast<int>(number.find('.')) - 1 : 0;
}

/// False if the text is no range. It counts in the last decimal place, so that no rounding creeps in.
bool add_range(const std::string& text, const config::Setting& grid, Strings& values) {
  const Strings ends = split(replaced(text, "..", "\n"), '\n');
  if (ends.size() < 2 || ends.size() > 3 || !std::ranges::all_of(ends, is_plain_number)) return false;
  const int decimals = decimals_of(std::ranges::max(ends, {}, decimals_of));
  if (decimals > 0 && ends.size() == 2)
    throw grid.refuse("has a range of fractions without a step", "add one, as in 0.1..0.5..0.1");
  const double scale = std::pow(10, decimals);
  const auto units = [&](const std::string& end) {
    const double amount = to_double(end).value_or(0) * scale;
    if (std::abs(amount) > 1e15) throw grid.refuse("has a range with more than 15 digits", "list its values");
    return std::llround(amount);
  };
  const std::int64_t first = units(ends[0]);
  const std::int64_t last = units(ends[1]);
  const std::int64_t step = ends.size() == 3 ? std::abs(units(ends[2])) : 1;
  if (step == 0) throw grid.refuse("has a step of 0", "write FIRST..LAST..STEP");
  const std::int64_t count = std::abs(last - first) / step + 1;
  if (count + length(values) > kMostTasks)
    throw grid.refuse(sformat("has more than {} values", kMostTasks), "split it");
  const bool padded = decimals == 0 && ends[0].size() > 1 && ends[0].starts_with('0');
  values.reserve(values.size() + count);
  for (std::int64_t turn = 0; turn < count; ++turn) {
    const std::int64_t value = first + (last < first ? -turn : turn) * step;
    std::string shown = sformat("{:0{}}", value, padded ? ends[0].size() : 1);
    if (decimals > 0) {
      // Without trailing zeros, so that a finer step finds the same values again.
      shown = sformat("{:.{}f}", static_cast<double>(value) / scale, decimals);
      shown.erase(shown.find_last_not_of('0') + 1);
      if (shown.ends_with('.')) shown.pop_back();
    }
    values.push_back(std::move(shown));
  }
  return true;
}

}  // namespace

Axis parse_grid(const std::string& text) {
  const config::Setting grid{{text}, "--grid"};
  const std::size_t equals = text.find('=');
  Axis axis{Axis::kGrid, {std::string(trim(text.substr(0, equals)))}};
  axis.source = "--grid " + axis.names[0];
  if (equals == std::string::npos || !is_placeholder_name(axis.names[0]))
    throw grid.refuse("does not begin with a name and =", "write it as T=300,310,320 or seed=1..8");
  const std::string kept_comma(1, '\0');
  const Strings values = split(replaced(text.substr(equals + 1), "\\,", kept_comma), ',');
  if (values.empty() || holds<std::string>(values, ""))
    throw grid.refuse("has an empty value", "put one comma between values, and no space");
  for (const std::string& value : values) {
    if (!add_range(value, grid, axis.cells)) axis.cells.push_back(replaced(value, kept_comma, ","));
  }
  return axis;
}

Strings matching_files(const Strings& patterns) {
  Strings files;
  for (const std::string& pattern : patterns) {
    glob_t found{};
    const std::unique_ptr<glob_t, decltype(&::globfree)> owner(&found, ::globfree);
    if (::glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0) {  // NOLINT(concurrency-mt-unsafe)
      files.insert(files.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    } else if (os::exists(pattern)) {
      files.push_back(pattern);
    } else {
      throw Error(sformat("--each {} matches no file", quoted(pattern)),
                  "check the pattern and the current directory");
    }
  }
  return files;
}

}  // namespace gpuseat::sources
