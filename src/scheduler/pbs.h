#pragma once

#include "scheduler/surroundings.h"

namespace gpuseat::scheduler {

/// The command of gpuseat's through which a launcher starts its tasks under PBS.
inline constexpr std::string_view kViaPbs = "via-pbs";

/// One of PBS's commands, which the PATH of a task need not have.
std::string pbs_command(const Surroundings& around, const std::string& name);

}  // namespace gpuseat::scheduler
