#pragma once

#include "tune/tuner.h"

namespace gpuseat::report {

/// `use` is the command line that gives the best setting.
std::string tune_text(const tune::TuneResult& result, const std::string& use);
std::string tune_json(const tune::TuneResult& result, const std::string& use);
std::string tune_svg(const tune::TuneResult& result, const std::string& title);

}  // namespace gpuseat::report
