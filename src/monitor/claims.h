#pragma once

#include "ledger/ledger.h"
#include "monitor/snapshot.h"

namespace gpuseat::monitor {

/// Sets who holds and who waits for each GPU, and which processes are there by no right of theirs. `cards`
/// are the ledger's names of the snapshot's GPUs.
void add_claims(Snapshot& snapshot, const Strings& cards, const ledger::Entries& requests,
                const std::function<bool(const gpu::Process&)>& is_tolerated);

}  // namespace gpuseat::monitor
