#include "cli/command.h"

#include "base/lists.h"
#include "base/word_list.h"
#include "config/options.h"

namespace gpuseat::cli {

std::vector<const Command*> commands() {
  std::vector all{&run_command(),    &plan_command(),   &batch_command(), &add_command(),
                  &tune_command(),   &script_command(), &top_command(),   &report_command(),
                  &doctor_command(), &submit_command(), &usage_command(), &via_pbs_command()};
  for (const std::span<const Command> family :
       {mps_commands(), bench_commands(), job_commands(), holding_commands(), queue_commands()}) {
    for (const Command& command : family) all.push_back(&command);
  }
  return all;
}

std::vector<OptionGroup> option_groups(const Command& command) {
  std::vector<OptionGroup> groups;
  const auto add = [&](std::string_view title, config::OptionSpecs options,
                       std::optional<std::string_view> only) {
    OptionGroup group{title};
    for (const config::OptionSpec& spec : options) {
      if ((!only || is_listed(*only, spec.name)) && !is_listed(command.unused, spec.name))
        group.options.push_back(&spec);
    }
    if (!group.options.empty()) groups.push_back(std::move(group));
  };
  add("Options", command.options, {});
  if (command.reserves) add("Taking turns", config::reserve_options(), {});
  add("Seating (also GPUSEAT_* variables and settings files)", config::seat_options(), command.seating);
  return groups;
}

}  // namespace gpuseat::cli
