#include "placement/shares.h"

#include <cmath>

#include "base/error.h"
#include "placement/sharing.h"
#include "scheduler/backend.h"

namespace gpuseat::placement {
namespace {

constexpr int kHopper = 9;
constexpr int kVolta = 7;
constexpr int kMeasuredMultiprocessors = 132;

struct SafeShares {
  IdSet accepted;
  Ints usual;  ///< what `auto` picks from, largest first
  std::string why;
};

int nearest(const Ints& shares, double wanted) {
  return *std::min_element(shares.begin(), shares.end(), [&](int one, int other) {
    return std::abs(one - wanted) < std::abs(other - wanted);
  });
}

/// The accepted shares that are nearest to a whole, a half, a quarter and an eighth.
Ints steps_within(const IdSet& accepted) {
  Ints steps;
  for (const int step : {100, 50, 25, 13}) intern(steps, nearest(accepted.ids(), step));
  return steps;
}

SafeShares safe_shares(const Gpu& gpu) {
  const IdSet whole = IdSet::range(100, 100);
  if (gpu.verified_shares) {
    IdSet accepted = *gpu.verified_shares;
    accepted |= whole;
    return {accepted, steps_within(accepted), "by `gpuseat bench shares` it is among the shares that"};
  }
  if (gpu.capability_major == 0)
    return {whole, {100}, "this card cannot be identified, and on Hopper most shares"};
  if (gpu.capability_major != kHopper) {
    Ints all = IdSet::range(1, 100).ids();
    std::reverse(all.begin(), all.end());
    return {IdSet::range(1, 100), all, ""};
  }
  if (gpu.is_mig() || gpu.multiprocessors != kMeasuredMultiprocessors) {
    return {whole, {100}, "no share is verified for this size of Hopper GPU, and on others most shares"};
  }
  return {IdSet::from_list("13,23-27,47-51,90-100").value_or(whole),
          {100, 50, 25, 13},
          "on Hopper it is among the shares that"};
}

}  // namespace

bool share_is_safe(const Gpu& gpu, double percent) {
  const IdSet accepted = safe_shares(gpu).accepted;
  return percent >= 1 && percent <= 100 && accepted.has(static_cast<int>(std::floor(percent))) &&
         accepted.has(static_cast<int>(std::ceil(percent)));
}

std::optional<Objection> object_to_share(const Gpu& gpu, double percent, const std::string& source) {
  if (percent < 1 || percent > 100)
    return Objection{source + " is out of range", "give a percentage from 1 to 100"};
  if (share_is_safe(gpu, percent)) return std::nullopt;
  const SafeShares safe = safe_shares(gpu);
  const std::string others = safe.usual.size() == 1 ? " (`gpuseat bench shares` can verify more)"
                                                    : sformat(" (verified: {}; the usual ones are {})",
                                                              safe.accepted.list(), join(safe.usual, ", "));
  return Objection{
      sformat("{} is not verified for GPU {}: {} can make half-precision matrix products silently wrong",
              source, gpu.label(), safe.why),
      sformat("the nearest safe share is {}{}", nearest(safe.accepted.ids(), percent), others)};
}

void require_safe_share(const Gpu& gpu, double percent, const std::string& source) {
  const auto objection = object_to_share(gpu, percent, source);
  if (!objection) return;
  const bool possible = percent >= 1 && percent <= 100;
  throw Error(objection->cause, objection->remedy + (possible ? ", or pass --share-unchecked" : ""));
}

std::optional<Objection> object_to_inherited_share(const Node& node, const Ints& gpus, double percent,
                                                   const Environment& env) {
  const std::string source = sformat("{}={}", kShareVariable, quoted(env.get(kShareVariable)));
  for (const int at : gpus) {
    auto objection = object_to_share(node.gpus[at], percent, source);
    if (!objection) continue;
    if (percent < 1 || percent > 100) return objection;
    const std::string_view own = scheduler::backend(scheduler::find_job(env).scheduler).advice().own_share;
    if (!own.empty()) objection->remedy += sformat(". {}", own);
    objection->remedy += ", or pass --share-unchecked";
    return objection;
  }
  return std::nullopt;
}

int usual_share(const Ints& shares, int clients) { return nearest(shares, 200.0 / clients); }

int automatic_share(const Gpu& gpu, int clients) { return usual_share(safe_shares(gpu).usual, clients); }

Ints candidate_shares(const Gpu& gpu) { return steps_within(safe_shares(gpu).accepted); }

std::optional<Warning> profile_warning(const Plan& plan, const std::optional<Profile>& profile) {
  for (const int at : plan.allocation.gpus.positions()) {
    const std::string& model = plan.node.gpus[at].model;
    if (!profile || model == profile->gpu_model) continue;
    return Warning{"profile-other-gpu",
                   sformat("the profile {} was made on {}, and this GPU is {}", quoted(profile->name),
                           quoted(profile->gpu_model), quoted(model)),
                   "run `gpuseat tune` again here"};
  }
  return std::nullopt;
}

int client_limit(const Gpu& gpu, int cuda_version, std::optional<int> connections) {
  if (gpu.capability_major != 0 && gpu.capability_major < kVolta) return 16;
  int limit = cuda_version >= 13010 ? 60 : 48;
  // Clients draw on one pool of work queues, which holds two for each.
  if (connections > 2) limit = limit * 2 / *connections;
  if (gpu.is_mig() && gpu.card_multiprocessors > 0)
    limit = limit * gpu.multiprocessors / gpu.card_multiprocessors;
  return std::max(limit, 1);
}

}  // namespace gpuseat::placement
