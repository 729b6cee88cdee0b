#pragma once

#include "ledger/ledger.h"

namespace gpuseat::reserve {

/// Sleeps until one of a few requests has changed or gone, or a process has ended.
class Watch {
 public:
  Watch(const Ledger& ledger, const os::ProcessId& process);

  /// `requests` are as they were last read.
  void wait(const std::vector<const Request*>& requests, const os::Deadline& deadline);
  [[nodiscard]] bool process_ended() const { return process_.ended(); }

 private:
  const Ledger& ledger_;
  os::ProcessWatch process_;
  os::Descriptor notices_;  ///< kept, since closing one takes the kernel milliseconds
};

}  // namespace gpuseat::reserve
