#include "cli/recording.h"

namespace gpuseat::cli {
namespace {

Strings flags_for(const Invocation& call, const Command& kind) {
  Strings names;
  for (const OptionGroup& group : option_groups(kind)) {
    for (const config::OptionSpec* spec : group.options) names.emplace_back(spec->name);
  }
  // A batch's command has these already.
  names = without<std::string>(names, {"each", "grid", "table"});
  Strings flags;
  for (const auto& [spec, value] : call.flags) {
    if (!holds(names, std::string(spec->name))) continue;
    const std::string flag = spec->letter == 0 ? sformat("--{}", spec->name) : sformat("-{}", spec->letter);
    flags.push_back(!spec->value.empty() ? shell_line({flag, value})
                    : value == "true"    ? flag
                                         : shell_word(sformat("{}={}", flag, value)));
  }
  return flags;
}

}  // namespace

std::optional<monitor::RecordRequest> record_request(const Invocation& call, const Command& kind,
                                                     const Strings& command) {
  const config::Setting* directory = call.settings.find("report");
  const config::Setting* interval = call.settings.find("report-interval");
  if (directory == nullptr && interval != nullptr && interval->level == config::Level::kFlag)
    throw Error("--report-interval is given without --report", "add --report DIR");
  if (directory == nullptr) return std::nullopt;
  return monitor::RecordRequest{directory->text(),
                                interval == nullptr ? std::nullopt : std::optional(interval->as_interval()),
                                std::string(kind.name), command, flags_for(call, kind)};
}

}  // namespace gpuseat::cli
