#include "fuzz/targets.h"

#include <fcntl.h>

#include <array>

#include "batch/journal.h"
#include "monitor/advice.h"
#include "mps/control.h"
#include "os/files.h"
#include "report/batch_views.h"
#include "report/queue_views.h"
#include "report/run_views.h"
#include "report/table.h"
#include "scheduler/slurm_record.h"
#include "support/scene.h"
#include "support/scratch.h"

namespace gpuseat::fuzz {
namespace {

void expect(bool holds, int line = __builtin_LINE()) {
  if (!holds) throw std::logic_error(sformat("the check in line {} fails", line));
}

void refusable(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    expect(contains(error.what(), "; "));
  }
}

void expect_sound(const Plan& plan) {
  for (const int rank : plan.known_ranks()) {
    expect(plan.node.cpus().includes(plan.seats.at(rank).cpus));
    for (const int gpu : plan.seats.at(rank).gpus) expect(holds(plan.allocation.gpus.positions(), gpu));
  }
}

void masks(std::string_view bytes) {
  for (const auto& [vendor, variable] : {std::pair(Vendor::kNvidia, "CUDA_VISIBLE_DEVICES"),
                                         {Vendor::kAmd, "ROCR_VISIBLE_DEVICES"},
                                         {Vendor::kAmd, "HIP_VISIBLE_DEVICES"},
                                         {Vendor::kIntel, "ZE_AFFINITY_MASK"}}) {
    const test::Scene scene{test::make_node({.vendor = vendor}), "", "ranks=3"};
    Environment env;
    env.set(variable, std::string(bytes));
    refusable([&] { expect_sound(scene.plan_in(env)); });
  }
}

void lists(std::string_view bytes) {
  for (const auto& set : {IdSet::from_list(bytes), IdSet::from_hex(bytes)}) {
    if (set && !set->empty())
      expect(IdSet::from_list(set->list()) == set && IdSet::from_hex(set->hex()) == set);
  }
  for (const int count : scheduler::slurm_counts(bytes)) expect(count >= 0);
  for (const char* name : {"gpus", "cpus", "share", "mem-limit", "mps-timeout", "ranks"}) {
    config::Settings settings;
    settings.offer(name, {{std::string(bytes)}, name});
    refusable([&] {
      const Options options = config::read_options(settings);
      expect(options.mps_timeout_seconds > 0 && options.memory_limit_mib.value_or(1) > 0 &&
             length(options.gpus) <= kMostRanks);
    });
  }
}

/// A variable on each line.
void launchers(std::string_view bytes) {
  const Environment env =
      Environment::from_block(replaced(std::string(bytes), "\n", std::string_view("\0", 1)));
  test::Scene scene{.affinity = "0-1"};
  scene.files["nodes"] = "n1\nn1\nn2\n";
  expect_sound(scene.plan_in(env));
}

void tasks(std::string_view bytes) {
  const sources::TaskList list = sources::TaskList::from_text(bytes, "tasks");
  for (int task = 0; task < list.size(); ++task)
    expect(list.find(list.key(task)) == task && list.command(task, 1).back().ends_with(list.shown(task, 1)));
}

void tables(std::string_view bytes) {
  const sources::Axis table = sources::parse_table(bytes, "table", {"T"});
  expect(table.rows() == length(table.row_numbers) &&
         table.rows() * table.names.size() == table.cells.size());
}

const std::string& scratch_directory() {
  static const test::Scratch scratch;
  return scratch.path();
}

void journals(std::string_view bytes) {
  static const sources::TaskList list = sources::TaskList::from_text(
      sources::read_task_text(GPUSEAT_SOURCE_DIR "/tests/samples/journal-v1/tasks"), "tasks");
  os::write_user_file(scratch_directory() + "/journal", bytes);
  const batch::Journal journal(scratch_directory(), list, {});
  expect(journal.count(batch::Outcome::kDone) + journal.failures() <= list.size());
  const auto discard = [](const std::string&) {};
  report::batch_json(journal, discard);
  report::batch_csv(journal, discard);
  expect(!report::batch_status(journal).empty());
}

void recordings(std::string_view bytes) {
  const std::string path = scratch_directory() + "/recording";
  os::write_user_file(path, bytes);
  const std::array<timespec, 2> long_ago{};
  ::utimensat(AT_FDCWD, path.c_str(), long_ago.data(), 0);
  const report::Summaries summaries{monitor::summarise(path, {})};
  expect(!contains(report::runs_text(summaries), "\x1b") &&
         !contains(report::runs_html(summaries), "<script"));
  expect(report::runs_json(summaries).starts_with("{"));
}

void replies(std::string_view bytes) {
  const std::string reply(bytes);
  for (const int pid : mps::pids_in(reply)) expect(pid > 0);
  expect(words(mps::state_in(reply)).size() <= 1 && std::isfinite(mps::share_in(reply).value_or(0)));
}

/// Requests with a line of hyphens between them.
void requests(std::string_view bytes) {
  ledger::Entries all;
  for (const std::string& text : split(replaced(std::string(bytes), "--\n", "\x01"), '\x01')) {
    auto request = ledger::parse_entry(text + "\n");
    if (!request) continue;
    request->id = std::to_string(all.size());
    all.push_back(*request);
  }
  expect(!contains(report::queue_text(all), "\x1b") && report::queue_json(all).starts_with("{"));
}

constexpr auto kTargets = std::to_array<Target>({{"masks", masks},
                                                 {"lists", lists},
                                                 {"launchers", launchers},
                                                 {"tasks", tasks},
                                                 {"tables", tables},
                                                 {"journals", journals},
                                                 {"recordings", recordings},
                                                 {"replies", replies},
                                                 {"requests", requests}});

}  // namespace

void Target::run(std::string_view bytes) const {
  refusable([&] { feed(bytes); });
}

std::span<const Target> targets() { return kTargets; }

}  // namespace gpuseat::fuzz
