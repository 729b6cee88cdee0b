#pragma once

#include "exec/supervisor.h"
#include "launch/launch.h"
#include "os/descriptor.h"

namespace gpuseat::measure {

/// The path of one of the CUDA programs under probe/. Throws if it was not built.
std::string find_probe(const std::string& directory, std::string_view name);

/// A probe in a seat, which takes orders line by line and ends with its input.
class Probe {
 public:
  Probe(const launch::Launch& launch, int rank, const Strings& command);
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  void order(const std::string& line) const;
  /// The words that follow `kind` in its next such line, at least `count`. Throws with what it said if it
  /// ends first.
  Strings answer(std::string_view kind, std::size_t count);
  /// Lets it end without waiting for that.
  void dismiss() { input_.close(); }

 private:
  std::string name_;
  std::unique_ptr<exec::Supervisor> supervisor_ = exec::make_supervisor(exec::Ground::kBackground, {});
  os::Descriptor input_;
  os::Descriptor output_;
  std::string unread_;
};

/// Which of the node's GPUs a probe named, or -1.
int gpu_named(const Node& node, const Ints& expected, const std::string& uuid);

}  // namespace gpuseat::measure
