#include "tune/options.h"

#include <array>

#include "catalog/launchers.h"
#include "config/options.h"
#include "os/files.h"

namespace gpuseat::tune {
namespace {

using enum config::OptionSpec::Reach;

constexpr auto kOptions = std::to_array<config::OptionSpec>({
    {"metric", "REGEX",
     "judge by a speed that the program prints: openmm, gromacs, amber, lammps, or a pattern", kFlagOnly},
    {"lower-is-better", "", "the number that --metric finds is a time, not a speed", kFlagOnly},
    {"whole-runs", "", "time whole runs, even where kernel launches could judge a long one", kFlagOnly},
    {"mpi", "", "find how many ranks on each GPU finish one MPI job soonest", kFlagOnly},
    {"launcher", "COMMAND", "how to start that MPI job (default: mpirun -n {ranks})", kFlagOnly},
    {"check", "COMMAND", "test each copy's results; it must print what it prints for a copy that ran alone",
     kFlagOnly},
    {"input", "PATH", "copy this file or directory into each copy's directory; may be repeated",
     kRepeatedFlag},
    {"writable", "PATH", "let the copies write to this file or directory of yours; may be repeated",
     kRepeatedFlag},
    {"workdir", "DIR", "make the copies' directories here, and keep them", kFlagOnly},
    {"budget", "TIME", "finish the search within this time (default 10m)", kFlagOnly},
    {"trials", "N", "start the copies at most this many times (default 10)", kFlagOnly},
    {"max-per-gpu", "N", "never try more than this many processes on one GPU", kFlagOnly},
    {"save", "NAME", "save the best setting, for use with --profile NAME", kFlagOnly},
    {"svg", "FILE|none", "where to draw the chart (default gpuseat-tune.svg)", kFlagOnly},
    {"json", "", "print the results as JSON", kFlagOnly},
});

}  // namespace

config::OptionSpecs tune_options() { return kOptions; }

TuneOptions read_tune_options(const config::Settings& settings) {
  for (const char* name : {"ranks", "profile"}) {
    const config::Setting* setting = settings.find(name);
    if (setting != nullptr)
      throw setting->refuse("sets what `gpuseat tune` is to find",
                            "leave it out; --max-per-gpu limits the search");
  }
  for (const auto& [name, needed] : {std::pair("lower-is-better", "metric"), {"launcher", "mpi"}}) {
    if (settings.find(name) != nullptr && settings.find(needed) == nullptr)
      throw Error(sformat("--{} needs --{}", name, needed), "add it");
  }
  TuneOptions options;
  if (const config::Setting* budget = settings.find("budget")) options.budget_seconds = budget->as_seconds();
  options.trials = settings.integer("trials", 2, 1000).value_or(options.trials);
  options.most_per_gpu = settings.integer("max-per-gpu", 1, kMostRanks);
  options.lower_is_better = settings.is_on("lower-is-better");
  options.mpi = settings.is_on("mpi");
  options.whole_runs = settings.is_on("whole-runs");
  options.launcher = settings.text("launcher", "mpirun");
  if (trim(options.launcher).empty())
    throw Error("--launcher is blank", "give a command such as 'srun -n {ranks}'");
  options.check = settings.text("check");
  options.workdir = settings.text("workdir");
  if (const config::Setting* inputs = settings.find("input")) options.inputs = inputs->values;
  for (const std::string& input : options.inputs) {
    if (!os::exists(input))
      throw Error(sformat("--input {} does not exist", quoted(input)), "check its path");
  }
  if (const config::Setting* writable = settings.find("writable")) options.writable = writable->values;
  for (const std::string& path : options.writable) {
    if (!os::exists(path))
      throw Error(sformat("--writable {} does not exist", quoted(path)), "make it, or name its directory");
  }
  return options;
}

Strings launcher_line(const TuneOptions& options, int ranks) {
  return catalog::launcher_line(options.launcher, ranks);
}

}  // namespace gpuseat::tune
