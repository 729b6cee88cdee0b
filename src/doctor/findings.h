#pragma once

#include "doctor/facts.h"

namespace gpuseat::doctor {

enum class Severity { kNote, kWarning, kError };

struct Finding {
  std::string id;
  Severity severity = Severity::kNote;
  std::string evidence;
  std::string remedy;
};

using Findings = std::vector<Finding>;

/// The gravest first. Does no I/O. docs/troubleshooting.md lists them.
Findings diagnose(const Facts& facts);

/// Its parts: the GPUs, driver, MPS and variables; and the processes that use them.
void check_setup(const Facts& facts, Findings& findings);
void check_crowd(const Facts& facts, const Crowd& crowd, Findings& findings);

}  // namespace gpuseat::doctor
