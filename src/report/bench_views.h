#pragma once

#include "measure/bandwidth.h"
#include "measure/latency.h"
#include "measure/shares.h"

namespace gpuseat::report {

std::string bench_text(const measure::Latency& latency);
std::string bench_json(const measure::Latency& latency);
std::string bench_text(const measure::Bandwidth& bandwidth);
std::string bench_json(const measure::Bandwidth& bandwidth);
std::string bench_text(const std::vector<measure::ShareSurvey>& surveys);
std::string bench_json(const std::vector<measure::ShareSurvey>& surveys);

}  // namespace gpuseat::report
