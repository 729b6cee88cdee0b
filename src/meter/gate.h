#pragma once

#include <memory>
#include <string>

#include "base/lists.h"

namespace gpuseat::driver {
struct GatePage;
}

namespace gpuseat::meter {

/// A guard's side of the memory that it shares with the library in its program. Forked processes keep it.
class Gate {
 public:
  /// With `watches_use`, every call to the driver comes by the gate. Throws where the kernel gives no shared
  /// memory.
  explicit Gate(bool watches_use);

  /// The value of driver::kGateVariable that leads here.
  [[nodiscard]] std::string address() const;

  /// Whether there has been a call since this was last asked, or one waits.
  [[nodiscard]] bool take_use() const;
  /// Calls wait from now on. Ask take_use() afterwards for those that have just passed.
  void close() const;
  void open() const;
  [[nodiscard]] bool is_closed() const;

  /// The processes that have started CUDA through the library. Some may have ended.
  [[nodiscard]] Ints processes() const;
  /// Whether it has asked for memory that a checkpoint cannot move.
  [[nodiscard]] bool is_unmovable(int pid) const;

 private:
  int id_;
  std::shared_ptr<driver::GatePage> page_;
};

}  // namespace gpuseat::meter
