#pragma once

#include "batch/journal.h"
#include "batch/options.h"
#include "exec/program.h"

/// From a task to the program that runs it.
namespace gpuseat::batch {

/// Throws if a task file is no list of independent commands.
void check_lines(const Journal& journal);

/// Throws if the tasks that are left cannot start as they are: two would share a directory, or the launcher
/// of their ranks is missing.
void check_tasks(const Journal& journal, const BatchOptions& options, const Environment& env);

/// With its launcher, if it has ranks.
Strings task_command(const Journal& journal, int task, const BatchOptions& options);
/// Adds the task's variables and its directory, which is made.
void prepare_task(const Journal& journal, int task, const BatchOptions& options, exec::Program& program);

}  // namespace gpuseat::batch
