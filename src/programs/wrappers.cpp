#include "programs/wrappers.h"

#include <array>

#include "catalog/launchers.h"

namespace gpuseat::programs {
namespace {

constexpr int kUpToDashes = -1;

/// A program that starts the command which follows its own arguments.
struct Wrapper {
  std::string_view names;
  std::string_view valued_flags = {};  ///< those whose value is the next word, and need not be a number
  int operands = 0;                    ///< words before the command, such as a subcommand or an image
  Executables::Last starts = Executables::kProgram;
};

// clang-format off
constexpr auto kWrappers = std::to_array<Wrapper>({
    {"bash sh dash zsh ksh source .", "-o -O -eo -euo -euxo", 0, Executables::kShellScript},
    {"python python2* python3*", "-W -X", 0, Executables::kPythonScript},
    {"exec nohup setsid nice ionice chrt stdbuf"},
    {"env", "-u --unset -C --chdir"},
    {"time", "-f --format -o --output"},
    {"timeout", "-s --signal -k --kill-after", 1},
    {"taskset flock", "-w", 1},
    {"numactl", "-N -m -C -p -i --cpunodebind --membind --physcpubind --preferred --interleave"},
    {"conda mamba micromamba", "-n --name -p --prefix -r --cwd", 1},
    {"uv poetry pipenv pixi pdm", "-e -p --environment --python --project --with --extra --group", 1},
    {"apptainer singularity", "-B --bind --mount --env --env-file --pwd --cwd -H --home -W --workdir -o --overlay", 2},
    {"nsys", "-o --output -t --trace -f --force-overwrite -s --sample -c --capture-range --stats", 1},
    {"ncu compute-sanitizer", "-o --export -k --kernel-name --set --metrics --target-processes --tool"},
    {"torchrun torch.distributed.run deepspeed", "--nproc* --nnodes --node* --master* --rdzv*"},
    {"gpuseat", "", kUpToDashes},
});
// clang-format on

/// Where the command begins that the wrapper at `at` starts. After -c or -m, `last` says what it is.
int wrapped_at(const Wrapper& wrapper, WordSpan command, int at, Executables::Last& last) {
  last = wrapper.starts;
  int operands = wrapper.operands;
  while (++at < length(command)) {
    const std::string& word = command[at];
    if (word == "--" && operands <= 0) return at + 1;
    if (operands == kUpToDashes) continue;
    if (last != Executables::kProgram && word.starts_with('-') && !word.starts_with("--")) {
      const bool is_shell = last == Executables::kShellScript;
      if (contains(word, "c")) last = is_shell ? Executables::kShellText : Executables::kPythonText;
      if (word.ends_with('m') && !is_shell) last = Executables::kPythonModule;
      if (last != wrapper.starts) return at + 1;
    }
    if (word.starts_with('-')) {
      if (!contains(word, "=") && is_listed(wrapper.valued_flags, word)) ++at;
    } else if (operands > 0) {
      --operands;
    } else if (!is_assignment(word) && word.find_first_not_of("0123456789,-:") != std::string::npos) {
      break;
    }
  }
  return at;
}

}  // namespace

Executables executables_in(WordSpan command) {
  Executables found;
  int at = static_cast<int>(std::ranges::find_if_not(command, is_assignment) - command.begin());
  for (auto last = Executables::kProgram; at < length(command);) {
    found.positions.push_back(at);
    found.last = last;
    if (last == Executables::kShellText || last == Executables::kPythonText) break;
    const std::string_view name = without_directory(command[at]);
    const auto* wrapper =
        std::ranges::find_if(kWrappers, [&](const Wrapper& one) { return is_listed(one.names, name); });
    if (wrapper != kWrappers.end()) {
      at = wrapped_at(*wrapper, command, at, last);
      continue;
    }
    const catalog::Launcher* launcher = catalog::launcher_called(name);
    if (launcher == nullptr || launcher->valued_flags.empty()) break;
    at = wrapped_at({launcher->commands, launcher->valued_flags}, command, at, last);
  }
  return found;
}

WordSpan before_script(WordSpan command) {
  for (std::size_t at = 1; at < command.size(); ++at) {
    const std::string& word = command[at];
    const std::string& before = command[at - 1];
    if (word.starts_with('-') || word.starts_with('$') || word == "launch") continue;
    const bool is_value = before.starts_with('-') && !contains(before, "=") &&
                          !is_listed("-m --module --no_python --no-python", before);
    if (!is_value || is_listed("*.py *.sh", word)) return command.first(at);
  }
  return command;
}

}  // namespace gpuseat::programs
