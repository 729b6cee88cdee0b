#include "placement/seat_escapes.h"

#include "programs/escapes.h"
#include "rank/gpu_mask.h"

namespace gpuseat::placement {
namespace {

bool stays_in(const Plan& plan, const Seat& seat, const programs::Escape& escape) {
  const Ints all = plan.allocation.gpus.positions();
  if (all.empty()) return true;
  if (!escape.variable.empty() && escape.variable != rank::mask_variable(plan.node.gpus[all.front()].vendor))
    return true;
  // With --visible keep, the ranks divide the job's GPUs among themselves.
  const Ints& own = plan.options.visible == Visibility::kKeep && seat.daemon < 0 ? all : seat.gpus;
  const Ints served = seat.daemon < 0 ? Ints() : plan.daemons[seat.daemon].gpus;
  const auto is_own = [&](const std::string& device) {
    return std::ranges::any_of(own, [&](int gpu) {
      const std::string number =
          served.empty() ? plan.owned(gpu).number : std::to_string(position(served, gpu));
      return device == number || rank::uuid_names(device, plan.node.gpus[gpu]);
    });
  };
  if (length(own) >= plan.allocation.gpus.openable && (served.empty() || served.size() == own.size()))
    return true;
  return !escape.devices.empty() && std::ranges::all_of(escape.devices, is_own);
}

/// The seat of the first rank that it takes out of it, so that all ranks come to the same answer.
const Seat* seat_left(const Plan& plan, const programs::Escape& escape) {
  for (const int rank : plan.known_ranks()) {
    if (!stays_in(plan, plan.seats[rank], escape)) return &plan.seats[rank];
  }
  return nullptr;
}

}  // namespace

std::optional<Error> escape_error(const Plan& plan, const std::vector<programs::Escape>& escapes) {
  for (const programs::Escape& escape : escapes) {
    const Seat* seat = escape.certain ? seat_left(plan, escape) : nullptr;
    if (seat == nullptr) continue;
    return Error(sformat("{}, so the program would leave its seat{}", escape.cause,
                         seat->gpus.empty() ? "" : " on GPU " + plan.node.gpu_labels(seat->gpus)),
                 escape.remedy);
  }
  return std::nullopt;
}

void refuse_escapes(const Plan& plan, const Environment& env) {
  std::vector<programs::Escape> escapes = plan.allocation.program.escapes;
  for (const AddedVariable& added : plan.options.added_variables) {
    if (contains(added.value, "{") || (!added.overrides && env.has(added.name))) continue;
    if (const auto escape = programs::mask_escape(added.name, added.value)) escapes.push_back(*escape);
  }
  if (const auto error = escape_error(plan, escapes)) throw Error(*error);
}

Warnings escape_warnings(const Plan& plan, const programs::Requirements& program) {
  for (const programs::Escape& escape : program.escapes) {
    if (seat_left(plan, escape) != nullptr)
      return {{"own-gpus", escape.cause + ", so the program may leave its seat", escape.remedy}};
  }
  return {};
}

}  // namespace gpuseat::placement
