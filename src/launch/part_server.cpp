#include "launch/part_server.h"

#include "driver/variables.h"
#include "launch/launch.h"
#include "os/files.h"
#include "programs/wrappers.h"

namespace gpuseat::launch {
namespace {

/// What the command runs in the end, whatever its wrappers and arguments; empty for a bare shell or Python.
std::string program_of(const Strings& command, const std::string& search_path) {
  using programs::Executables;
  const Executables found = programs::executables_in(command);
  if (found.positions.empty()) return "";
  const std::string& word = command[found.positions.back()];
  if (found.last == Executables::kShellText || found.last == Executables::kPythonText ||
      found.last == Executables::kPythonModule)
    return word;
  if (is_listed("bash sh dash zsh ksh python python3*", without_directory(word))) return "";
  const bool is_searched = found.last == Executables::kProgram && !contains(word, "/");
  Strings files{os::real_path(
      os::absolute_path(is_searched ? os::find_program(word, search_path).value_or(word) : word))};
  // It may be an interpreter or a launcher that the table of wrappers lacks.
  for (int at = found.positions.back() + 1; at < length(command); ++at) {
    if (is_listed("*.py *.sh *.jl *.R *.pl *.jar", command[at]))
      files.push_back(os::real_path(os::absolute_path(command[at])));
  }
  return join(files, " ");
}

}  // namespace

std::string server_group(const Options& options, const Environment& env) {
  if (options.mps == MpsMode::kOn || !(options.part || env.has(driver::kMemoryVariable))) return "";
  const std::string program =
      options.part && options.part->is_fraction ? program_of(options.command, env.get("PATH")) : "";
  return program.empty() ? " in " + env.get(kReservationVariable) : " for " + digest(program);
}

}  // namespace gpuseat::launch
