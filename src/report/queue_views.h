#pragma once

#include "ledger/ledger.h"
#include "reserve/outsiders.h"

namespace gpuseat::report {

/// What only its owner can know of a job.
struct JobLabel {
  std::string name;
  std::string command;
};
using JobLabels = std::map<std::string, JobLabel>;

/// The requests among `entries` are in the order of service.
std::string queue_text(const ledger::Entries& entries, const JobLabels& labels = {},
                       const reserve::Outsiders& outsiders = {});
std::string queue_json(const ledger::Entries& entries, const JobLabels& labels = {},
                       const reserve::Outsiders& outsiders = {});

}  // namespace gpuseat::report
