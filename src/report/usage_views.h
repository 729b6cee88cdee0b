#pragma once

#include "ledger/usage.h"

namespace gpuseat::report {

std::string usage_text(const ledger::Usage& usage);
std::string usage_json(const ledger::Usage& usage);
std::string usage_csv(const ledger::Usage& usage);

}  // namespace gpuseat::report
