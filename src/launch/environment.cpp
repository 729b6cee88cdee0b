#include "launch/environment.h"

#include "placement/seat_environment.h"

namespace gpuseat::launch {
namespace {

/// With --cleanenv or --contain, Apptainer would drop the mask or the pipe directory without a word.
void carry_into_container(const std::string& program, const EnvironmentChanges& seat, Environment& env) {
  const std::string runtime = upper(program.substr(program.rfind('/') + 1));
  if (runtime != "APPTAINER" && runtime != "SINGULARITY") return;
  for (const auto& [name, value] : seat) {
    if (value) env.set(sformat("{}ENV_{}", runtime, name), *value);
    if (!value || name != placement::kPipeVariable || *value == "/dev/null") continue;
    const std::string binds = env.get(runtime + "_BIND");
    env.set(runtime + "_BIND", binds.empty() ? *value : sformat("{},{}", binds, *value));
  }
}

}  // namespace

programs::Needs needs_of(const Launch& launch, const Strings& command) {
  const Options& options = launch.plan.options;
  return command == options.command ? launch.plan.allocation.program
                                    : programs::recognise(command, options.programs);
}

Environment program_environment(const Launch& launch, int rank, const Strings& command,
                                const programs::Needs& needs, const EnvironmentChanges& instead) {
  EnvironmentChanges seat = placement::seat_environment(launch.plan, rank, launch.env, needs);
  for (const auto& [name, value] : instead) seat[name] = value;
  Environment env = launch.env;
  env.apply(seat);
  if (!command.empty()) carry_into_container(command.front(), seat, env);
  // These describe this launch, and a gpuseat inside the program would take them for its own.
  env.apply({{"GPUSEAT_RANKS", std::nullopt},
             {"GPUSEAT_LOCAL_RANK", std::nullopt},
             {"GPUSEAT_LOCAL_SIZE", std::nullopt},
             {"GPUSEAT_PROGRAM", std::nullopt},
             {"GPUSEAT_REPORT", std::nullopt},
             {rank::kSeatLaunchVariable, launch.who.mark}});
  return env;
}

}  // namespace gpuseat::launch
