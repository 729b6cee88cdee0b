#pragma once

#include <optional>
#include <string>

#include "base/environment.h"
#include "placement/plan.h"

/// Which MPS shares and how many clients a card can be trusted with. docs/figures.md has the evidence.
namespace gpuseat::placement {

bool share_is_safe(const Gpu& gpu, double percent);

struct Objection {
  std::string cause;
  std::string remedy;
};

/// Nothing if the share is safe. `source` says where it came from, as in "--share 33".
std::optional<Objection> object_to_share(const Gpu& gpu, double percent, const std::string& source);
/// Throws the objection, if there is one.
void require_safe_share(const Gpu& gpu, double percent, const std::string& source);

/// For a share that came in CUDA_MPS_ACTIVE_THREAD_PERCENTAGE, which may be the scheduler's doing.
std::optional<Objection> object_to_inherited_share(const Node& node, const Ints& gpus, double percent,
                                                   const Environment& env);

/// The one of these shares, or of the GPU's usual ones, that is nearest to 200 / clients.
int usual_share(const Ints& shares, int clients);
int automatic_share(const Gpu& gpu, int clients);

/// The shares worth trying on this GPU, largest first.
Ints candidate_shares(const Gpu& gpu);

/// What to say if the profile was made on another model than the plan's GPUs; else empty text.
std::optional<Warning> profile_warning(const Plan& plan, const std::optional<Profile>& profile);

/// The clients that one MPS server takes on this GPU. `cuda_version` is 0 when unknown.
int client_limit(const Gpu& gpu, int cuda_version, std::optional<int> connections);

}  // namespace gpuseat::placement
