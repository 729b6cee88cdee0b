#include "migrate/history.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace gpuseat::migrate {

int convert_history(std::string_view text, const std::function<bool(const record::Record&)>& visit) {
  int damaged = 0;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    // END BUSY START FRACTION GPU JOB
    const Strings fields = words(text.substr(0, end));
    const auto number = [&](int at) { return to_double(fields[at]).value_or(-1); };
    if (text.starts_with(kHistoryV1Heading)) {
      visit({{"host", fields.back()}});
    } else if (fields.size() >= 6) {
      record::Record tenure{{"end", number(0)},
                            {"seconds", number(0) - number(2)},
                            {"fraction", number(3)},
                            {"gpu", fields[4]},
                            {"job", fields[5]}};
      if (to_double(fields[1])) tenure["busy"] = number(1);
      damaged += visit(tenure) ? 0 : 1;
    } else if (!fields.empty()) {
      ++damaged;
    }
  }
  return damaged;
}

}  // namespace gpuseat::migrate
