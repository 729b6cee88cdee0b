#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/text.h"

/// The table of the variables that a seat may set: who reads each, and why it is set.
namespace gpuseat::programs {

/// When a variable that has a value in the table is set.
enum class When {
  kByPlan,        ///< it has none: the plan decides
  kSeveralRanks,  ///< with a GPU, beside other ranks
  kSharedGpu,     ///< other processes use the seat's GPU
  kSeesOthers,    ///< the mask shows more than the seat's GPUs
  kMvapich,       ///< gpuseat binds the rank, and its MPI is MVAPICH
  kNicAsked,      ///< --nic auto is given, and the card is one that UCX drives
};

struct Variable {
  std::string_view name;
  std::string_view why;
  When when = When::kByPlan;
  std::string_view value = {};   ///< with placeholders
  std::string_view unless = {};  ///< other variables by which the user has already chosen
};

std::span<const Variable> variables();

/// Separated by spaces, without their braces.
inline constexpr std::string_view kPlaceholders =
    "rank ranks gpu gpus devices uuids cpus cores numa nic nic-index nic-port";

/// A word in braces that looks like a placeholder and is none, if there is one.
std::optional<std::string> unknown_placeholder(std::string_view text);

/// The text with its placeholders filled in; nothing if the seat has no value for one.
std::optional<std::string> fill_in(std::string_view text,
                                   const std::function<std::string(std::string_view name)>& value_of);

}  // namespace gpuseat::programs
