#include "config/variables.h"

#include <cctype>

#include "base/lists.h"
#include "programs/programs.h"
#include "programs/variables.h"

namespace gpuseat::config {
namespace {

void check_variable_name(const Setting& setting, const std::string& name, const std::string& form) {
  const auto allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name[0])) != 0 ||
      !std::ranges::all_of(name, allowed))
    throw setting.refuse("does not name a variable", "write " + form);
  // The plan checks the one, and starts and stops what is behind the other.
  if (name == "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")
    throw setting.refuse("would pass by the check of the share", "use --share, or export the variable");
  if (name == "CUDA_MPS_PIPE_DIRECTORY")
    throw setting.refuse("would part the ranks from their MPS daemon",
                         "use --mps off, or export the variable");
}

AddedVariable added_by(const Setting& setting) {
  const std::string text = setting.text();
  const std::size_t equals = text.find('=');
  const std::string name(equals == std::string::npos ? "" : trim(text.substr(0, equals)));
  check_variable_name(setting, name, "NAME=VALUE");
  if (const auto unknown = programs::unknown_placeholder(text.substr(equals + 1))) {
    throw setting.refuse(sformat("has the unknown placeholder {{{}}}", *unknown),
                         sformat("use {{{}}}", join(words(programs::kPlaceholders), "}, {")));
  }
  return {name, text.substr(equals + 1), setting.origin, setting.level <= Level::kVariable};
}

Strings entries_of(const Setting& setting) {
  return setting.level == Level::kVariable ? split(setting.text(), kEnvSeparator) : setting.values;
}

}  // namespace

std::string env_to_pass_on(const Settings& settings) {
  Strings all;
  // The last entry for a name counts, so the strongest go last.
  for (const Setting& setting : settings.every("env")) {
    const Strings entries = setting.level <= Level::kVariable ? entries_of(setting) : Strings();
    all.insert(all.begin(), entries.begin(), entries.end());
  }
  return join(all, std::string(1, kEnvSeparator));
}

Strings without_env_values(Strings command) {
  constexpr std::string_view kJoined = "--env=";
  for (std::size_t at = 0; at < command.size(); ++at) {
    std::string& word = command[at];
    const bool is_joined = word.starts_with(kJoined);
    if (!is_joined && (at == 0 || command[at - 1] != "--env")) continue;
    const std::size_t equals = word.find('=', is_joined ? kJoined.size() : 0);
    if (equals != std::string::npos)
      word = word.substr(0, equals + 1) + std::string(word.size() - equals - 1, '*');
  }
  return command;
}

void read_program_options(const Settings& settings, ProgramOptions& options) {
  if (const Setting* command = settings.find(kCommandSetting)) options.command = command->values;
  if (const Setting* named = settings.find("program")) {
    const Strings known = programs::names();
    for (const std::string& name : split(named->text(), ','))
      options.programs.push_back(known[Setting{{name}, named->origin}.as_choice(join(known, "|"))]);
  }
  std::map<std::string, Level> kept;
  for (const Setting& setting : settings.every("keep-env")) {
    for (const std::string& name : split(setting.text(), ',')) {
      check_variable_name(setting, name, "its name alone, such as OMP_NUM_THREADS");
      if (kept.emplace(name, setting.level).second) options.kept_variables.push_back(name);
    }
  }
  Strings seen;
  for (const Setting& setting : settings.every("env")) {
    Strings entries = entries_of(setting);
    std::ranges::reverse(entries);
    for (const std::string& value : entries) {
      AddedVariable added = added_by({{value}, setting.origin, setting.level});
      if (holds(seen, added.name) || (kept.contains(added.name) && kept[added.name] <= setting.level))
        continue;
      seen.push_back(added.name);
      options.added_variables.push_back(std::move(added));
    }
  }
}

}  // namespace gpuseat::config
