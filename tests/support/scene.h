#pragma once

#include <map>

#include "placement/plan.h"
#include "rank/job.h"
#include "support/nodes.h"

namespace gpuseat::test {

/// "A=1 B=2".
Environment variables(std::string_view assignments);
/// "ranks=4 mps=off share-unchecked=yes", as if given as flags.
Options options(std::string_view assignments);

/// All that one process would find on its node, made up. The fields are in the order in which tests name
/// them.
struct Scene {
  Node node = make_node({});
  std::string env = {};
  std::string flags = {};
  std::string affinity = {};  ///< empty for the whole cpuset
  std::string cpuset = {};    ///< empty for the whole node
  std::string devices =
      {};  ///< a letter for each GPU: y opens, - refuses; empty when there are no device files
  std::string host = "n1";
  std::vector<rank::Ancestor> ancestors = {};
  std::map<std::string, std::string> files = {};
  std::map<std::string, std::string> answers = {};  ///< of the scheduler's commands, by a word of the command
  bool terminal = false;
  Strings command = {};
  MpsFacts mps = {.control_program = "nvidia-cuda-mps-control"};

  [[nodiscard]] Plan plan() const { return plan_in(variables(env)); }
  [[nodiscard]] Plan plan_in(const Environment& environment) const;
  /// This process's seat, or with `ranks=N` all seats: "GPUS:CPUS", with spaces between.
  [[nodiscard]] std::string seats() const;
  /// What the program of this process, or of rank 0, finds in its environment.
  [[nodiscard]] Environment program_environment() const;
  [[nodiscard]] std::string mask() const { return program_environment().get("CUDA_VISIBLE_DEVICES"); }
  [[nodiscard]] std::string warnings() const;
  /// The message of the error that planning ends in, or "no error".
  [[nodiscard]] std::string error() const;
};

std::string describe_seats(const Plan& plan);

}  // namespace gpuseat::test
