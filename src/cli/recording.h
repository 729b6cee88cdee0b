#pragma once

#include "cli/command.h"
#include "monitor/recorder.h"

namespace gpuseat::cli {

/// What --report asks for, if it is given.
inline std::optional<monitor::RecordRequest> record_request(const Invocation& call, const std::string& kind,
                                                            const Strings& command) {
  const config::Setting* directory = call.settings.find("report");
  const config::Setting* interval = call.settings.find("report-interval");
  if (directory == nullptr && interval != nullptr && interval->level == config::Level::kFlag)
    throw Error("--report-interval is given without --report", "add --report DIR");
  if (directory == nullptr) return std::nullopt;
  return monitor::RecordRequest{directory->text(),
                                interval == nullptr ? std::nullopt : std::optional(interval->as_interval()),
                                kind, command};
}

}  // namespace gpuseat::cli
