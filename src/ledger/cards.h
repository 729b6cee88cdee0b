#pragma once

#include "ledger/ledger.h"
#include "topology/node.h"

/// A node's cards and cores, as the ledger's entries use them. No I/O.
namespace gpuseat::ledger {

/// The same for all users: not the UUID, which a topology file may lack for one and the driver give to
/// another.
std::string card_name(const Node& node, int gpu);
Strings card_names(const Node& node, const Ints& gpus);
/// Gives the entry these as its `cards`.
void name_cards(Entry& entry, const Node& node, const Ints& gpus);

/// The processes that launches without a reservation have on a card.
int load_on(const std::string& card, const Entries& users);
/// How many of these entries have a CPU of the core.
int load_on(const Core& core, const Entries& users);

/// Those of `free` that are closest together, and of those the ones that break up the rest least.
Ints close_together(const Node& node, const Ints& free, int count);
/// The `count` of `gpus` that cost least, close together where several cost the same.
Ints cheapest(const Node& node, const Ints& gpus, int count, const std::function<double(int gpu)>& cost);

}  // namespace gpuseat::ledger
