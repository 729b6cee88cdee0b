#pragma once

#include "admit/admit.h"

/// The cores of a grant. Cards without a list of cores leave that to the caller.
namespace gpuseat::admit {

/// False if others have taken so many of the card's cores for themselves that the rest are crowded.
bool has_core_left(const Demand& demand, const Card& card, const Grants& held);

/// The least used, those of its own cards first. Nothing if it must have its own, and too few are free.
std::optional<IdSet> choose_cores(const Demand& demand, const Ints& cards, const Grants& held,
                                  const Capacity& capacity);

}  // namespace gpuseat::admit
