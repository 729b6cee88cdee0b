#include "cli/help.h"

#include "base/lists.h"
#include "cli/manual.h"
#include "report/table.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

constexpr int kHelpWidth = 100;

struct Purpose {
  std::string_view title;
  std::string_view commands;  ///< their first words
  std::string_view example;
};

constexpr auto kPurposes = std::to_array<Purpose>({
    {"Run many tasks", "batch add tune", "batch --grid seed=1..32 -- ./app {seed}"},
    {"Run one program or an MPI job", "run plan script via-pbs", "run -n 4 -- ./app"},
    {"Share a server with others", "submit queue usage", "submit -- ./app"},
    {"See what the GPUs do", "top report doctor bench", "top"},
    {"Start MPS by hand, which the commands above do for you", "mps", "mps status"},
});

struct Introduction {
  std::string_view command;
  std::array<std::string_view, 2> examples;  ///< what follows the command's name
  std::string_view everyday = {};            ///< options; empty for all of its own
};

constexpr auto kIntroductions = std::to_array<Introduction>({
    {"batch",
     {"tasks.txt", "--grid T=300,310 --grid seed=1..8 -- ./app {T} {seed}"},
     "each grid table workdir per-gpu task-mem timeout reserve status retry-failed metric csv"},
    {"add", {"-- ./app 7", "--journal tasks.txt.gpuseat --wait"}},
    {"tune",
     {"-- ./app", "--metric gromacs --save md -- gmx mdrun -s topol.tpr"},
     "metric input mpi budget save"},
    {"run",
     {"-n 4 -- ./app", "--reserve 1/4 -- ./app"},
     "ranks gpus reserve gpu-mem time-limit mps share report dry-run"},
    {"plan",
     {"-n 8 --explain", "--topology node.xml --svg plan.svg"},
     "ranks gpus topology explain json svg"},
    {"script",
     {"--nodes 2 --time 2h -- ./app", "--submit --requeue -- gpuseat batch tasks.txt"},
     "scheduler nodes gpus-per-node ranks-per-node time queue account submit"},
    {"via-pbs", {"mpirun -n 8 gpuseat run -- ./app", "mpiexec -n 2 gpuseat batch tasks.txt"}},
    {"submit",
     {"-- ./app", "--reserve 2 --time-limit 8h --name fold -- ./app"},
     "reserve gpu-mem gpus time-limit background name after on-end"},
    {"queue", {"", "--json"}},
    {"queue log", {"1a2b", "--follow 1a2b"}},
    {"queue wait", {"", "1a2b 3c4d"}},
    {"queue history", {"", "--json"}},
    {"queue requeue", {"", "1a2b"}},
    {"queue claim", {"4711", "--time-limit 8h 4711"}},
    {"queue hold", {"2h", "2h --reserve 2"}, "reserve gpu-mem gpus wait"},
    {"queue cancel", {"1a2b", "--all"}},
    {"queue priority", {"1a2b 5", "1a2b -5"}},
    {"queue extend", {"1a2b 30m", "1a2b 1d"}},
    {"queue suspend", {"1a2b", "fold"}},
    {"queue resume", {"1a2b", "fold"}},
    {"usage", {"", "--since 30d --by job --csv"}},
    {"top", {"", "--once --json"}},
    {"report", {"rep", "--compare before after"}},
    {"doctor", {"", "-n 8 --capture node.txt"}},
    {"bench latency", {"", "-n 4 --json"}},
    {"bench bandwidth", {"", "--gpus 0"}},
    {"bench shares", {"", "--gpus 0"}},
    {"mps start", {"", "--all-nodes --share 25"}, "all-nodes gpus share mem-limit"},
    {"mps stop", {"", "--gpus 1"}, "all-nodes gpus"},
    {"mps status", {"", "--all-nodes --json"}},
    {"mps env", {"", "--gpus 1"}, "gpus"},
});

std::string help_line(const std::string& name, std::string_view help, int column) {
  const std::string indent(column, ' ');
  const std::string start = "  " + name;
  const std::string text = join(report::wrapped(words(help), " ", kHelpWidth - column), "\n" + indent);
  return sformat("{}{}{}\n", start, length(start) + 2 <= column ? indent.substr(start.size()) : "\n" + indent,
                 text);
}

std::string option_line(const OptionSpec& spec) {
  constexpr int kColumn = 30;
  return help_line(sformat("{}--{}{}{}", spec.letter == 0 ? "" : sformat("-{},", spec.letter), spec.name,
                           spec.value.empty() ? "" : " ", spec.value),
                   spec.help, kColumn);
}

std::string command_line(const Command& command) {
  constexpr int kColumn = 19;
  return help_line(std::string(command.name), command.summary, kColumn);
}

std::string command_lines(const std::string& first, bool with_itself) {
  std::string text;
  for (const Command* command : public_commands()) {
    if (command->name == first && with_itself) text.insert(0, command_line(*command));
    if (command->name.starts_with(first + " ")) text += command_line(*command);
  }
  return text;
}

/// The letters that must be added, removed, changed or swapped.
int slips_between(std::string_view one, std::string_view other) {
  std::vector<Ints> slips(one.size() + 1, first_numbers(length(other) + 1));
  for (int i = 1; i <= length(one); ++i) {
    slips[i][0] = i;
    for (int j = 1; j <= length(other); ++j) {
      slips[i][j] = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1,
                              slips[i - 1][j - 1] + (one[i - 1] == other[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1])
        slips[i][j] = std::min(slips[i][j], slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

}  // namespace

std::string overview() {
  std::string text =
      "gpuseat gives each process its GPU, cores and memory, and lets processes share a GPU well.\n";
  for (const auto& [title, firsts, example] : kPurposes) {
    text += sformat("\n{}, as in `gpuseat {}`:\n", title, example);
    for (const std::string& first : words(firsts)) text += command_lines(first, true);
  }
  return text + "\n`gpuseat COMMAND --help` has examples, and `gpuseat help COMMAND` has all options.\n";
}

std::string family_help(const std::string& first) {
  const std::string lines = command_lines(first, false);
  return lines.empty() ? "" : "Commands:\n" + lines;
}

std::string command_help(const Command& command, bool whole) {
  std::string text = sformat("{}.\n", command.summary);
  Strings everyday;
  if (const auto* known = std::ranges::find(kIntroductions, command.name, &Introduction::command);
      known != kIntroductions.end()) {
    text += "\nExamples:\n";
    for (const std::string_view example : known->examples)
      text += sformat("  {}\n", trim(sformat("gpuseat {} {}", command.name, example)));
    everyday = words(known->everyday);
  }
  text += sformat("\nUsage: {}\n", command.usage);
  if (const std::string family = family_help(std::string(command.name)); !family.empty())
    text += "\n" + family;
  if (everyday.empty()) {
    for (const OptionSpec& spec : command.options) everyday.emplace_back(spec.name);
  }
  if (whole) {
    for (const auto& [title, options] : option_groups(command)) {
      text += sformat("\n{}:\n", title);
      for (const OptionSpec* spec : options) text += spec->help.empty() ? "" : option_line(*spec);
    }
    return text;
  }
  const std::vector<const OptionSpec*> options = public_options(command);
  std::string lines;
  int more = length(options);
  for (const std::string& name : everyday) {
    const auto spec = std::ranges::find(options, name, &OptionSpec::name);
    if (spec == options.end()) continue;
    lines += option_line(**spec);
    --more;
  }
  if (!lines.empty()) text += "\nOptions:\n" + lines;
  return more == 0
             ? text
             : text + sformat("\n`gpuseat help {}` has {}.\n", command.name, counted(more, "more option"));
}

std::string did_you_mean(std::string_view typed, const Strings& known) {
  constexpr std::size_t kLongestName = 64;
  if (known.empty() || typed.size() > kLongestName) return "";
  const auto slips = [&](const std::string& name) { return slips_between(lower(typed), lower(name)); };
  const std::string& nearest = *std::ranges::min_element(known, {}, slips);
  return slips(nearest) <= (typed.size() > 7 ? 2 : 1) ? sformat("did you mean `{}`?", nearest) : "";
}

}  // namespace gpuseat::cli
