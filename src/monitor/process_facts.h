#pragma once

#include <optional>
#include <string>

namespace gpuseat::monitor {

/// What `ps` would tell any user of a process. Empty where /proc does not say.
struct ProcessFacts {
  std::string user;
  std::string command;  ///< its first 4 KiB, with spaces between the words
  std::string job;      ///< a scheduler's number for it
  std::optional<double> seconds;
  std::optional<double> cpu_seconds;
};

ProcessFacts process_facts(int pid);

}  // namespace gpuseat::monitor
