#pragma once

#include "ledger/cards.h"
#include "ledger/turns.h"
#include "topology/meters.h"

namespace gpuseat::reserve {

/// Reads an offer's cards by their names in the ledger. The driver's library is loaded only once one is read.
class CardMeters {
 public:
  explicit CardMeters(const ledger::Offer& offer) : offer_(offer) {}

  gpu::Reading read(const std::string& card) {
    if (meters_.empty()) meters_ = topology::meters_for(offer_.node, offer_.gpus, gpu::Detail::kProcesses);
    return meters_.at(position(ledger::card_names(offer_.node, offer_.gpus), card))->read();
  }

 private:
  const ledger::Offer& offer_;
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
};

}  // namespace gpuseat::reserve
