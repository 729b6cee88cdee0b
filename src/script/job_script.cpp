#include "script/job_script.h"

#include "base/pattern.h"
#include "base/word_list.h"
#include "catalog/launchers.h"
#include "scheduler/backend.h"

namespace gpuseat::script {
namespace {

using catalog::Launcher;

Launcher find_launcher(const JobSpec& request) {
  std::string name = lower(trim(request.launcher));
  // A batch on one node needs no MPI, but Slurm warns only what srun has started.
  if (name.empty() && request.runs_batch && request.nodes == 1 && request.scheduler != Scheduler::kSlurm)
    name = "none";
  if (name.empty()) name = scheduler::backend(request.scheduler).facts().launcher;
  if (name == "none" && request.nodes > 1)
    throw Error("--launcher none cannot reach a second node", "name a launcher, or ask for one node");
  for (const Scheduler owner : scheduler::kSchedulers) {
    if (owner != request.scheduler && holds(words(scheduler::backend(owner).facts().own_launchers), name)) {
      throw Error(sformat("--launcher {} belongs to another scheduler", name),
                  "name the launcher of your MPI, such as openmpi or mpich");
    }
  }
  if (name == "none") return {.key = "none"};
  const auto found = std::ranges::find(catalog::launchers(), name, &Launcher::key);
  return found == catalog::launchers().end() ? Launcher{.line = request.launcher} : *found;
}

/// srun forgets the job's --cpus-per-task and binds by itself, whatever other flags it is given.
std::string with_sruns_flags(std::string_view command) {
  Strings given = words(command);
  if (given.empty() || without_directory(given.front()) != "srun") return std::string(command);
  const auto lacks = [&](std::string_view flag, std::string_view other) {
    return std::ranges::none_of(
        given, [&](const std::string& word) { return word.starts_with(flag) || word.starts_with(other); });
  };
  if (lacks("--cpu-bind", "--cpu_bind")) given.insert(given.begin() + 1, "--cpu-bind=none");
  if (lacks("--cpus-per-task", "-c")) given.insert(given.begin() + 1, "--cpus-per-task={cores-per-rank}");
  return join(given, " ");
}

Strings launcher_words(const JobSpec& request, const Launcher& launcher) {
  // What ends in "--" takes no more flags.
  const bool takes_flags = !launcher.line.empty() && !launcher.line.ends_with("--");
  const std::string text =
      with_sruns_flags(sformat("{} {}", launcher.line, takes_flags ? request.launcher_flags : ""));
  return words(filled_in(text, {{"ranks", std::to_string(request.ranks())},
                                {"nodes", std::to_string(request.nodes)},
                                {"ranks-per-node", std::to_string(request.ranks_per_node)},
                                {"cores-per-rank", std::to_string(request.cores_per_rank)}}));
}

/// On one line whatever the arguments hold, since LSF reads directives anywhere in a script.
std::string command_line(const Strings& command) {
  Strings line;
  for (const std::string& word : command) {
    line.push_back(replaced(replaced(shell_word(word), "\n", "'$'\\n''"), "\r", "'$'\\r''"));
  }
  return join(line, " ");
}

/// Whether it is Open MPI's or Hydra, and has other nodes to reach.
bool spans_nodes_by_itself(const JobSpec& request, const Launcher& launcher) {
  const Strings line = words(launcher.line);
  const Launcher* called = line.empty() ? nullptr : catalog::launcher_called(line.front());
  return request.nodes > 1 && called != nullptr && called->key == "mpirun" && launcher.key != "pals";
}

/// Adds the lines that the launcher needs, and returns what starts a command that follows it.
std::string prepare_launcher(const JobSpec& request, const Launcher& launcher, const std::string& program,
                             Strings& lines) {
  const scheduler::Backend& backend = scheduler::backend(request.scheduler);
  const scheduler::Conventions facts = backend.facts();
  const bool spans = spans_nodes_by_itself(request, launcher);
  if (spans && !facts.mpirun_spans_nodes) {
    throw Error(sformat("under {}, mpirun does not reach a job's other nodes", backend.advice().title),
                "leave out --launcher");
  }
  if (!launcher.exports.empty()) lines.push_back(sformat("export {}", launcher.exports));
  Strings start = launcher_words(request, launcher);
  if (start.empty()) return "";
  if (!facts.mpi_wrapper.empty() && (spans || launcher.key == "pbsdsh")) {
    lines.push_back(
        sformat("# {} takes the ranks to the hosts in $PBS_NODEFILE, with this script's variables.",
                facts.mpi_wrapper));
    start.insert(start.begin(), {program, std::string(facts.mpi_wrapper)});
  }
  const bool counts_by_node = launcher.key.empty() || contains(launcher.line, "{ranks-per-node}");
  if (!spans || counts_by_node || facts.rank_hosts.empty() || request.cores_per_rank == 1)
    return command_line(start) + " ";
  return sformat(
      "{} {} ", command_line(start),
      replaced(std::string(facts.rank_hosts), "{ranks-per-node}", std::to_string(request.ranks_per_node)));
}

void add_run(const JobSpec& request, const Launcher& launcher, const std::string& program, Strings& lines) {
  lines.push_back(sformat("# {} and {} on each node. The launcher binds nothing: gpuseat gives each rank",
                          counted(request.ranks_per_node, "rank"), counted(request.gpus_per_node, "GPU")));
  lines.emplace_back(request.gpus_per_node == 0
                         ? "# its cores and memory."
                         : "# its GPU, cores and memory, and runs MPS where ranks share a GPU.");
  const std::string start = prepare_launcher(request, launcher, program, lines);
  Strings command{program, "run"};
  if (launcher.key == "none") append(command, {"-n", std::to_string(request.ranks_per_node)});
  append(command, request.run_flags);
  command.emplace_back("--");
  append(command, request.command);
  lines.push_back(start + command_line(command));
}

void add_batch(const JobSpec& request, const Launcher& launcher, const std::string& program, Strings& lines) {
  lines.push_back(
      sformat("# One copy on each node, with {} and {}. The copies share the tasks through the journal.",
              counted(request.gpus_per_node, "GPU"), counted(request.cores_per_rank, "core")));
  // The batch's own flags come last, and so count.
  Strings arguments = request.run_flags;
  append(arguments, request.command);
  const std::string batch = command_line({program, "batch"});
  const std::string start = prepare_launcher(request, launcher, program, lines) + batch;
  if (!request.requeues) return lines.push_back(sformat("{} {}", start, command_line(arguments)));
  const scheduler::Conventions facts = scheduler::backend(request.scheduler).facts();
  append(lines, {sformat("campaign=({})", command_line(arguments)),
                 sformat(R"(count() {{ {} --count "$1" "${{campaign[@]}}"; }})", batch),
                 R"(before=$(count "done") || exit)", start + R"( "${campaign[@]}")", "status=$?", "",
                 "# Go on in another job while tasks are left, unless this one got none done.",
                 R"sh(if [ "$(count left)" -gt 0 ] && [ "$(count "done")" -gt "$before" ]; then)sh",
                 sformat("  {}", request.array > 0 ? facts.requeue_element : facts.requeue), "fi",
                 R"(exit "$status")"});
}

}  // namespace

std::string job_script(const JobSpec& request, const std::string& program) {
  const Launcher launcher = find_launcher(request);
  // `module` is a function that a login shell defines.
  Strings lines{request.modules.empty() && request.setup.empty() ? "#!/bin/bash" : "#!/bin/bash -l"};
  append(lines, scheduler::directive_lines(request));
  lines.emplace_back();
  for (const std::string& note : request.notes) lines.push_back(sformat("# Note: {}.", note));
  const std::string_view first_line = scheduler::backend(request.scheduler).facts().first_line;
  if (!first_line.empty()) lines.emplace_back(first_line);
  if (request.gpus_per_node == 0 && scheduler::backend(request.scheduler).facts().may_only_count_gpus)
    append(lines,
           {"# The node's GPUs are other jobs'.", "export CUDA_VISIBLE_DEVICES='' ROCR_VISIBLE_DEVICES=''"});
  for (const std::string& name : request.modules)
    lines.push_back(sformat("{} {} || exit", shell_line(words(request.module_command)), shell_word(name)));
  append(lines, request.setup);
  if (!lines.back().empty()) lines.emplace_back();

  (request.runs_batch ? add_batch : add_run)(request, launcher, program, lines);
  return join(lines, "\n") + "\n";
}

}  // namespace gpuseat::script
