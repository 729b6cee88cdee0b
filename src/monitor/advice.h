#pragma once

#include "monitor/summary.h"

namespace gpuseat::monitor {

struct Advice {
  std::string id;
  std::string verdict;
  std::string evidence;
  std::string command;  ///< what to try, if there is something
};

/// The most pressing first. docs/reference.md lists their ids.
std::vector<Advice> advise(const Summary& summary);

}  // namespace gpuseat::monitor
