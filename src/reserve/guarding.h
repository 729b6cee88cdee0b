#pragma once

#include "exec/tree.h"
#include "reserve/guard.h"
#include "reserve/mover.h"

/// What happens inside the guard of a request.
namespace gpuseat::reserve {

/// All that a guard starts with. It is the same for one that takes over from a killed one.
struct Charge {
  const std::string& ledger_directory;
  const Terms& terms;
  const ledger::Offer& offer;
  const Environment& env;
  launch::Say say;
  const SuspendedTime& suspended;
  const meter::Gate* gate;
  os::Channel& client;
  MoveNotes notes = {};
};

/// Waits for the request's cards, tells the client, and holds them until the program's tree has gone. `file`
/// is as for an OwnRequest. `deputy` is null where there is none.
void guard_request(const Charge& charge, const ledger::Entry& request, os::Descriptor file,
                   const os::Channel* deputy);

/// Goes on where a killed guard has left off. `tree` is from before the program started.
void take_over(const Charge& charge, const std::string& id, os::Descriptor file, exec::Tree tree,
               const os::Channel& deputy);

}  // namespace gpuseat::reserve
