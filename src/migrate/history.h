#pragma once

#include "record/log.h"

namespace gpuseat::migrate {

inline constexpr std::string_view kHistoryV1Heading = "gpuseat-history 1 ";

/// Visits a history of version 1 as today's records, and returns how many `visit` refused. The file stays as
/// it is, since it may be another user's.
int convert_history(std::string_view text, const std::function<bool(const record::Record&)>& visit);

}  // namespace gpuseat::migrate
