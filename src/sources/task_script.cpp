#include "sources/task_script.h"

#include <set>

#include "base/error.h"

namespace gpuseat::sources {
namespace {

/// `conda activate` works only through a function of the user's own shell, which is not exported. So the
/// first call fetches that, unless the file has by then.
std::string activation_functions(std::string_view text) {
  std::string functions;
  for (const auto& [name, hook] :
       {std::pair("conda", R"("${CONDA_EXE:-conda}" shell.posix hook)"),
        {"mamba", R"("${MAMBA_EXE:-mamba}" shell hook --shell posix)"},
        {"micromamba", R"("${MAMBA_EXE:-micromamba}" shell hook --shell posix)"}}) {
    if (!contains(text, sformat("{} activate", name)) && !contains(text, sformat("{} deactivate", name)))
      continue;
    functions +=
        sformat(R"sh({0}() {{ case $1 in *activate) unset -f {0}; eval "$(command {1})"; {0} "$@";; )sh"
                R"sh(*) command {0} "$@";; esac; }}; )sh",
                name, hook);
  }
  return functions;
}

/// A variable that only a sourced file or a module can have set is looked at just before its use.
std::string with_checks(std::string_view text, const ShellCommand& command, const Environment& env,
                        std::set<std::string, std::less<>>& known) {
  std::multimap<std::size_t, std::string> insertions;
  // A check has a status of its own.
  const bool uses_status = contains(text, "$?") || contains(text, "PIPESTATUS");
  for (const SimpleCommand& simple : command.simples) {
    for (const std::string_view name : written_by(simple)) known.emplace(name);
  }
  for (const SimpleCommand& simple : command.simples) {
    for (const Parameter& parameter : simple.parameters) {
      if (uses_status || known.contains(parameter.name) || env.has(parameter.name) ||
          !needs_value(simple, parameter))
        continue;
      const auto start = static_cast<std::size_t>(simple.pipeline.data() - text.data());
      insertions.emplace(
          start,
          sformat(
              R"({{ [ "${{{0}+set}}" ] || {{ echo 'gpuseat: ${0} is not set; write ${{{0}:-}} if it may be empty' >&2; exit {1}; }}; )",
              parameter.name, kStatusFailure));
      insertions.emplace(start + simple.pipeline.size(), "; }");
    }
  }
  std::string checked(text);
  // NOLINTNEXTLINE(modernize-loop-convert): clang 14 cannot read std::views
  for (auto at = insertions.rbegin(); at != insertions.rend(); ++at) checked.insert(at->first, at->second);
  return checked;
}

std::string setup_text(const std::vector<const SetUpStep*>& setup, const Environment& env,
                       std::set<std::string, std::less<>>& known) {
  if (setup.empty()) return "";
  // Through a trap, since a sourced file may also `exit`, even with 0.
  std::string text = sformat(
      R"(trap 'echo "gpuseat: the set-up on line $_gpuseat_line failed, so the task did not run" >&2; exit {}' EXIT)"
      "\n",
      kStatusFailure);
  const auto mask = env.find("CUDA_VISIBLE_DEVICES");
  for (const SetUpStep* step : setup) {
    const bool is_checked = contains(step->text, "$");
    text += sformat(
        "_gpuseat_line={}\n{}\n[ $? = 0 ] || exit\n", step->line,
        is_checked ? with_checks(step->text, read_shell_command(step->text), env, known) : step->text);
    known.insert(step->writes.begin(), step->writes.end());
    if (step->kind != SetUpStep::kEnvironment || !mask) continue;
    text += sformat(
        R"([ "${{CUDA_VISIBLE_DEVICES-all}}" = {} ] || {{ echo 'gpuseat: set-up may not change CUDA_VISIBLE_DEVICES' >&2; exit; }})"
        "\n",
        shell_word(*mask));
  }
  return text + "trap - EXIT\n";
}

/// Whether `ps` would show its words anyway, for as long as it runs.
bool is_public(const ShellCommand& command, const std::vector<const SetUpStep*>& setup) {
  const auto is_function = [&](const SimpleCommand& simple) {
    return std::ranges::any_of(
        setup, [&](const SetUpStep* step) { return holds(step->writes, command_name(simple) + "()"); });
  };
  return std::ranges::all_of(command.simples, [&](const SimpleCommand& simple) {
    const bool feeds_text = std::ranges::any_of(
        simple.redirections, [](const Redirection& one) { return one.sign.starts_with("<<"); });
    const std::string name = command_name(simple);
    if (&simple != &command.simples.back()) return name == "cd";
    return simple.assignments.empty() && !feeds_text && effect_of(simple) == Effect::kProgram &&
           !is_function(simple) && name != "echo" && name != "printf" && name != "env";
  });
}

}  // namespace

bool is_posix_shell(std::string_view path) {
  return holds<std::string_view>({"sh", "bash", "dash", "zsh", "ksh"}, path.substr(path.rfind('/') + 1));
}

TaskScript task_script(std::string_view line, const std::vector<const SetUpStep*>& setup,
                       const std::string& shell, const Environment& env) {
  const std::string run_hidden = sformat("eval \"${}\"", kScriptVariable);
  std::string plain;
  for (const SetUpStep* step : setup) plain.append(step->text).push_back('\n');
  plain.append(line);
  if (!is_posix_shell(shell)) return setup.empty() ? TaskScript{plain, ""} : TaskScript{run_hidden, plain};

  const ShellCommand command = read_shell_command(line);
  std::set<std::string, std::less<>> known;
  const std::string before = activation_functions(plain) + setup_text(setup, env, known);
  const std::string task = with_checks(line, command, env, known);
  const std::string start = sformat("unset {}\n{}", kScriptVariable, before);
  // As the last of its arguments, a program takes the shell's place.
  if (!is_public(command, setup)) return {run_hidden, start + task};
  return before.empty() ? TaskScript{task, ""} : TaskScript{sformat("{}; {}", run_hidden, task), start};
}

Strings output_files(std::string_view line, const std::vector<const SetUpStep*>& setup) {
  std::optional<std::filesystem::path> directory = "";
  const auto enter = [&](const std::optional<std::filesystem::path>& path) {
    directory = path && (directory || path->is_absolute()) ? std::optional(directory.value_or("") / *path)
                                                           : std::nullopt;
  };
  for (const SetUpStep* step : setup) {
    if (step->kind == SetUpStep::kDirectory) enter(step->path);
  }
  Strings files;
  for (const SimpleCommand& simple :
       contains(line, ">") ? read_shell_command(line).simples : std::vector<SimpleCommand>()) {
    if (effect_of(simple) == Effect::kDirectory) enter(literal(simple.words.back()));
    for (const auto& [sign, target] : outputs_of(simple)) {
      // A file that is added to may have the words of other tasks.
      if (const auto name = literal(target); name && directory && !sign.ends_with(">>"))
        intern(files, (*directory / *name).string());
    }
  }
  return files;
}

}  // namespace gpuseat::sources
