#pragma once

#include "ledger/entry.h"
#include "topology/node.h"

namespace gpuseat::reserve {

/// A program that uses a card of which its user has reserved nothing.
struct Outsider {
  int pid = 0;
  std::optional<uid_t> user;  ///< unknown for one that is hidden, or outside this container
  std::string command;
  std::optional<double> memory_mib;
  Gpu gpu;
  std::string card;  ///< its name in the ledger
};
using Outsiders = std::vector<Outsider>;

/// On these of the node's cards, a row for each card that one uses. The driver is asked in a child, since
/// NVML does not survive the fork of a guard.
Outsiders find_outsiders(const Node& node, const Ints& gpus, const ledger::Entries& requests,
                         const Strings& ignored_programs);

}  // namespace gpuseat::reserve
