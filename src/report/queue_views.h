#pragma once

#include "ledger/ledger.h"

namespace gpuseat::report {

/// `requests` are in the order of service.
std::string queue_text(const ledger::Entries& entries);
std::string queue_json(const ledger::Entries& entries);

}  // namespace gpuseat::report
