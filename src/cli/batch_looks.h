#pragma once

#include "cli/batch_tasks.h"
#include "report/batch_views.h"

/// What `gpuseat batch` does besides running tasks.
namespace gpuseat::cli {

/// For --status, --count, --dry-run, --cancel and --first.
bool only_looks(const config::Settings& settings);
int look_at_batch(const Invocation& call, const batch::BatchOptions& options, const report::Metrics& metrics);

void print_results(const batch::Journal& journal, const config::Settings& settings,
                   const report::Metrics& metrics, const report::Writer& write);
void say_warnings(const sources::TaskList& tasks);

}  // namespace gpuseat::cli
