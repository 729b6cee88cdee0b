#pragma once

#include <vector>

#include "scheduler/backend.h"

namespace gpuseat::scheduler {

/// One gpuseat on every node of the job, started through its scheduler.
class EveryNode {
 public:
  /// Whether the copies must see all of the job's GPUs between them, which can take several on a node.
  enum class Reach { kNodes, kGpus };

  /// `arguments` follow the name of gpuseat, which must have the same path on every node.
  EveryNode(const Strings& arguments, const Environment& env, Reach reach);

  [[nodiscard]] bool ended() const;
  /// Whether a node has failed so far.
  [[nodiscard]] bool failed() const;
  [[nodiscard]] std::string output() const;
  void terminate() const;

 private:
  std::vector<os::Background> calls_;
};

}  // namespace gpuseat::scheduler
