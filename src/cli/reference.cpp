#include "base/lists.h"
#include "cli/manual.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;
using SpecList = std::vector<const OptionSpec*>;

struct SharedOptions {
  std::string_view title;
  config::OptionSpecs options;
};

std::string table_of_options(const SpecList& options) {
  std::string rows;
  for (const OptionSpec* option : options) {
    const std::string flag(trim(sformat("{} {}", flags_of(*option), option->value)));
    const char* reach = option->in_files() ? "¹" : option->reach == OptionSpec::kNotInFiles ? "²" : "";
    rows += sformat("| `{}`{} | {} |\n", replaced(flag, "|", "\\|"), reach,
                    replaced(std::string(option->help), "|", "\\|"));
  }
  return rows.empty() ? "" : "\n| option | meaning |\n|---|---|\n" + rows;
}

SpecList shown_of(config::OptionSpecs options) {
  SpecList shown;
  for (const OptionSpec& option : options) {
    if (!option.help.empty()) shown.push_back(&option);
  }
  return shown;
}

/// Names those that it takes or those that it does not, whichever are fewer.
std::string sentence_on(const Command& command, const SharedOptions& shared) {
  const SpecList all = public_options(command);
  Strings taken;
  Strings others;
  for (const OptionSpec* option : shown_of(shared.options))
    (holds(all, option) ? taken : others).push_back(sformat("`--{}`", option->name));
  const std::string link = sformat("[{0} options](#{0}-options)", lower(shared.title));
  if (taken.empty()) return "";
  if (others.empty()) return sformat(" It takes the {}.", link);
  return taken.size() < others.size() ? sformat(" Of the {}, it takes {}.", link, join(taken, ", "))
                                      : sformat(" It takes the {}, except {}.", link, join(others, ", "));
}

}  // namespace

std::string reference_tables() {
  const std::array<SharedOptions, 2> groups{
      {{"Seating", config::seat_options()}, {"Reserving", config::reserve_options()}}};
  std::string text = "## Commands\n";
  for (const Command* command : public_commands()) {
    text += sformat("\n### gpuseat {}\n\n{}.", command->name, command->summary);
    for (const SharedOptions& shared : groups) text += sentence_on(*command, shared);
    text += "\n\n";
    for (const std::string& line : split(command->usage, '\n')) text += sformat("    {}\n", trim(line));
    text += table_of_options(shown_of(command->options));
  }
  for (const auto& [title, options] : groups)
    text += sformat("\n## {} options\n{}", title, table_of_options(shown_of(options)));
  return text;
}

}  // namespace gpuseat::cli
