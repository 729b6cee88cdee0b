#pragma once

#include "ledger/request.h"

namespace gpuseat::report {

/// `requests` are in the order of service.
std::string queue_text(const std::vector<reserve::Request>& requests);
std::string queue_json(const std::vector<reserve::Request>& requests);

}  // namespace gpuseat::report
