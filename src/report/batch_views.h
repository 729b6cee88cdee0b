#pragma once

#include <functional>

#include "batch/runner.h"
#include "catalog/metrics.h"

namespace gpuseat::report {

using Metrics = std::vector<catalog::Metric>;
using Writer = std::function<void(const std::string&)>;

/// "30 done, 1 failed and 1 to do, of 32 tasks".
std::string batch_counts(const batch::Journal& journal);
/// One line, with a bar if `width` is not 0. This run began `seconds` ago.
std::string batch_progress(const batch::Journal& journal, double seconds, int width);
/// The counts and times, the first tasks that run or have failed, the failures by their last words, and what
/// to do next.
std::string batch_status(const batch::Journal& journal);
std::string batch_summary(const batch::Journal& journal, const batch::Ending& ending);

/// These write piece by piece, since there may be millions of tasks.
void batch_json(const batch::Journal& journal, const Writer& write, const Metrics& metrics = {});
void batch_csv(const batch::Journal& journal, const Writer& write, const Metrics& metrics = {});
/// For a dry run: each task's command, with its id, state, needs and directory in a comment.
void batch_commands(const batch::Journal& journal, const Writer& write);

}  // namespace gpuseat::report
