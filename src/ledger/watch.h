#pragma once

#include "ledger/ledger.h"

namespace gpuseat::ledger {

/// Sleeps until something has changed.
class Watch {
 public:
  explicit Watch(const Ledger& ledger) : ledger_(ledger) {}

  struct Sources {
    std::vector<const Entry*> requests;  ///< as they were last read
    const os::ProcessWatch* process = nullptr;
    Ints descriptors = {};
  };
  /// True if a request may have changed or gone, the process has ended or a descriptor is readable.
  bool wait(const Sources& sources, const os::Deadline& deadline);

 private:
  const Ledger& ledger_;
  os::Descriptor notices_;  ///< kept, since closing one takes the kernel milliseconds
};

}  // namespace gpuseat::ledger
