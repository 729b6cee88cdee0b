#include "sources/shell_effects.h"

#include <map>

#include "base/lists.h"
#include "base/text.h"

namespace gpuseat::sources {
namespace {

const std::map<std::string, Effect, std::less<>>& builtin_effects() {
  static const auto effects = [] {
    std::map<std::string, Effect, std::less<>> all;
    for (const auto& [effect, names] :
         {std::pair(Effect::kChatter, "echo printf true false : test [ [[ case pwd ls sleep date which"),
          {Effect::kExport, "export unset"},
          {Effect::kVariable,
           "declare typeset readonly local let (( read mapfile readarray getopts for select"},
          {Effect::kDirectory, "cd pushd popd"},
          {Effect::kEnvironment, "source . module ml deactivate"},
          {Effect::kSetting, "set shopt ulimit umask"},
          {Effect::kExit, "exit exec"},
          {Effect::kWait, "wait jobs fg bg disown coproc"},
          {Effect::kOther, "trap alias unalias eval enable hash shift return"}}) {
      for (const std::string& name : words(names)) all[name] = effect;
    }
    return all;
  }();
  return effects;
}

Words own_words(const SimpleCommand& simple) {
  const Words all(simple.words);
  const bool is_prefixed =
      all.size() > 1 && (all[0] == "command" || all[0] == "builtin") && !all[1].starts_with('-');
  return all.subspan(is_prefixed ? 1 : 0);
}

bool loads_environment(std::string_view name, std::string_view second) {
  if (name == "spack") return second == "load" || second == "unload" || second == "env";
  if (name == "eval") return contains(second, " hook") || contains(second, " init");
  return (name.ends_with("conda") || name.ends_with("mamba")) && second.ends_with("activate");
}

/// Those that the shell or gpuseat gives a task, or leaves out with a reason.
bool is_provided(std::string_view name) {
  static const Strings own = words(
      "PWD OLDPWD RANDOM SRANDOM SECONDS LINENO HOSTNAME HOSTTYPE MACHTYPE OSTYPE UID EUID GROUPS PPID SHLVL "
      "SHELL "
      "PATH IFS REPLY MAPFILE OPTARG OPTIND PIPESTATUS FUNCNAME EPOCHSECONDS EPOCHREALTIME GPUSEAT_TASK_ID "
      "UCX_NET_DEVICES ZE_AFFINITY_MASK CUDA_DEVICE_MAX_CONNECTIONS CUDA_DEVICE_ORDER");
  return holds(own, std::string(name)) || name.starts_with("BASH") || name.starts_with("GPUSEAT_SEAT_") ||
         name.starts_with("CUDA_MPS_") || name.starts_with("OMP_") || name.ends_with("_VISIBLE_DEVICES");
}

}  // namespace

std::string command_name(const SimpleCommand& simple) {
  const Words all = own_words(simple);
  return all.empty() ? "" : literal(all[0]).value_or(std::string(all[0]));
}

Effect effect_of(const SimpleCommand& simple) {
  const Words all = own_words(simple);
  const std::string name = command_name(simple);
  const std::string_view second = all.size() > 1 ? all[1] : "";
  if (all.empty() && !simple.assignments.empty()) return Effect::kAssignment;
  if (loads_environment(name, second)) return Effect::kEnvironment;
  if (name == "printf" && second == "-v") return Effect::kVariable;
  if (name == "exec" && second.empty()) return Effect::kOther;
  if (name == "kill" && all.back().starts_with('%')) return Effect::kWait;
  const auto found = builtin_effects().find(name);
  const Effect effect = all.empty()                        ? Effect::kChatter
                        : found == builtin_effects().end() ? Effect::kProgram
                                                           : found->second;
  return effect == Effect::kChatter && !outputs_of(simple).empty() ? Effect::kProgram : effect;
}

std::vector<std::string_view> written_by(const SimpleCommand& simple) {
  std::vector<std::string_view> names;
  for (const Parameter& parameter : simple.parameters) {
    if (parameter.writes) names.push_back(parameter.name);
  }
  const Effect effect = effect_of(simple);
  if (effect != Effect::kAssignment && effect != Effect::kExport && effect != Effect::kVariable) return names;
  const std::string command = command_name(simple);
  Words all = effect == Effect::kAssignment ? Words(simple.assignments) : own_words(simple).subspan(1);
  if (command == "for" || command == "select" || command == "printf")
    all = all.first(std::min<std::size_t>(all.size(), command == "printf" ? 2 : 1));
  for (std::string_view word : all) {
    if (word.starts_with('"') || word.starts_with('\'')) word.remove_prefix(1);
    word = word.substr(0, word.find_first_of("=+-*/[\"'$"));
    if (!word.empty()) names.push_back(word);
  }
  return names;
}

std::vector<std::string_view> extended_by(const SimpleCommand& simple) {
  std::vector<std::string_view> names;
  const bool exports = command_name(simple) == "export";
  for (const std::string_view word : exports ? own_words(simple).subspan(1) : Words(simple.assignments)) {
    const std::string_view name = assigned_name(word);
    if (name.empty() || word[name.size()] != '=') names.push_back(name.empty() ? word : name);
  }
  return names;
}

std::vector<Redirection> outputs_of(const SimpleCommand& simple) {
  return filtered(simple.redirections, [](const Redirection& one) {
    const bool is_descriptor = one.sign == ">&" && (to_int(one.target) || one.target == "-");
    return contains(one.sign, ">") && !is_descriptor && !one.target.starts_with("/dev/");
  });
}

bool needs_value(const SimpleCommand& simple, const Parameter& parameter) {
  const std::string_view name = parameter.name;
  const std::string command = command_name(simple);
  const bool extends_list =
      name == parameter.assigned_to || (!parameter.assigned_to.empty() && name.ends_with("PATH"));
  return parameter.reads && !parameter.has_default && !extends_list && !is_provided(name) && name != "_" &&
         !assigned_name(sformat("{}=", name)).empty() && command != "[" && command != "[[" &&
         command != "test";
}

}  // namespace gpuseat::sources
