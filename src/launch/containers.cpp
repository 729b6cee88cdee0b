#include "launch/containers.h"

#include "base/word_list.h"
#include "placement/seat_environment.h"

namespace gpuseat::launch {
namespace {

constexpr std::string_view kChoosesGpu =
    "CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ZE_AFFINITY_MASK "
    "CUDA_MPS_PIPE_DIRECTORY";

/// Apptainer, by either of its names, reads SINGULARITY_BIND only while APPTAINER_BIND is not set.
void add_bind(const std::string& directory, std::string_view key, Environment& env) {
  const std::string newer = sformat("APPTAINER_{}", key);
  const std::string older = sformat("SINGULARITY_{}", key);
  const auto extended = [&](const std::string& name, const std::string& other) {
    Strings binds = split(env.find(name).value_or(env.get(other)), ',');
    intern(binds, directory);
    return join(binds, ",");
  };
  env.apply({{newer, extended(newer, older)}, {older, extended(older, newer)}});
}

}  // namespace

void carry_into_container(const programs::Requirements& needs, const EnvironmentChanges& seat,
                          const Environment& outer, Environment& env) {
  const auto is_set = [&](std::string_view name) { return outer.has(name); };
  // A seat around this one, or the user, may have prepared for a container that the command does not show.
  if (!needs.has(programs::kContainer) &&
      !any_entry("APPTAINERENV_GPUSEAT_SEAT_INDEX APPTAINERENV_CUDA_VISIBLE_DEVICES "
                 "SINGULARITYENV_CUDA_VISIBLE_DEVICES APPTAINER_CLEANENV SINGULARITY_CLEANENV "
                 "APPTAINER_CONTAINALL SINGULARITY_CONTAINALL",
                 is_set))
    return;
  EnvironmentChanges carried = seat;
  // A mask that stays as the scheduler wrote it must get in too.
  for (const std::string& name : words(kChoosesGpu)) carried[name] = env.find(name);
  for (const auto& [name, value] : carried) {
    const Strings inside{"APPTAINERENV_" + name, "SINGULARITYENV_" + name};
    const auto is_users = [&, plain = outer.find(name)](const std::string& one) {
      return outer.has(one) && outer.find(one) != plain;
    };
    if (!is_listed(kChoosesGpu, name) && std::ranges::any_of(inside, is_users)) continue;
    for (const std::string& one : inside) env.apply({{one, value}});
  }
  // Both lists count, so the one that the command does not overwrite will do.
  if (const std::string pipes = env.get(placement::kPipeVariable); !pipes.empty() && pipes != "/dev/null")
    add_bind(pipes, needs.has(programs::kSetsBinds) ? "BINDPATH" : "BIND", env);
}

}  // namespace gpuseat::launch
