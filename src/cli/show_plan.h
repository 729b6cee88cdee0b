#pragma once

#include "config/settings.h"
#include "launch/launch.h"

namespace gpuseat::cli {

/// Prints these ranks' seats as --json and --explain ask.
void show_plan(launch::Launch& launch, const Ints& ranks, const config::Settings& settings);

}  // namespace gpuseat::cli
