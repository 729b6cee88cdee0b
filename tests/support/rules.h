#pragma once

#include "placement/plan.h"

/// The placement rules of docs/concepts.md, checked by other means than those that make a plan.
/// Each returns what is wrong with a plan made with default options, or empty text.
namespace gpuseat::test {

std::string uses_only_what_the_job_owns(const Plan& plan);
std::string balances_gpus(const Plan& plan);
std::string divides_cores_equally(const Plan& plan);
std::string keeps_cores_near(const Plan& plan);
std::string keeps_neighbours_together(const Plan& plan);
std::string prefers_own_memory(const Plan& plan);
/// Whether another balanced choice of GPUs would have more ranks, then more cores, near. Tries them all.
std::string chooses_the_best_gpus(const Plan& plan);

/// All but the last.
Strings violations(const Plan& plan);

/// The plan for `ranks` copies that divide these CPUs and these GPUs.
Plan plan_for(const Node& node, int ranks, const IdSet& pool, const Ints& gpus);

}  // namespace gpuseat::test
