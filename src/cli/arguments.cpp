#include "cli/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/lists.h"
#include "cli/messages.h"
#include "config/options.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;
using Specs = std::vector<const OptionSpec*>;

bool value_is_optional(const OptionSpec& spec) { return spec.value.starts_with('['); }
bool is_option(const std::string& word) { return word.size() > 1 && word.starts_with('-'); }

Specs all_options(const Command& command) {
  Specs specs;
  for (const OptionGroup& group : option_groups(command)) append(specs, group.options);
  return specs;
}

std::string help_hint(const Command& command) { return sformat("see `gpuseat {} --help`", command.name); }

/// The command line cut where the program begins, which CLI11 must not see: it would rewrite some arguments.
struct Cut {
  Strings options;
  Specs named;
  Strings operands;
  Strings files;
  bool wants_help = false;
};

Cut cut_at_program(const Command& command, const Strings& arguments) {
  const Specs specs = all_options(command);
  Cut cut;
  auto word = arguments.begin();
  for (; word != arguments.end() && (is_option(*word) || command.takes_files) && *word != "--"; ++word) {
    if (!is_option(*word)) {
      cut.files.push_back(*word);
      continue;
    }
    cut.wants_help = *word == "-h" || *word == "--help";
    if (cut.wants_help) return cut;
    const bool is_long = word->starts_with("--");
    const std::string name = is_long ? word->substr(0, word->find('=')) : word->substr(0, 2);
    const auto spec = std::find_if(specs.begin(), specs.end(), [&](const OptionSpec* candidate) {
      return is_long ? candidate->name == name.substr(2) : candidate->letter == name[1];
    });
    if (spec == specs.end())
      throw Error(sformat("{} is not an option of `gpuseat {}`", quoted(name), command.name),
                  help_hint(command));
    intern(cut.named, *spec);
    cut.options.push_back(*word);
    if ((*spec)->value.empty() || name != *word) continue;
    const bool follows =
        word + 1 != arguments.end() && word[1] != "--" && !(value_is_optional(**spec) && is_option(word[1]));
    if (follows) {
      // Joined to its flag, a value that begins with a hyphen is still a value.
      cut.options.back() = sformat("--{}={}", (*spec)->name, *++word);
    } else if (!value_is_optional(**spec)) {
      throw Error(sformat("{} needs a value: {}", name, (*spec)->value), help_hint(command));
    }
    if (follows && word->empty())
      throw Error(sformat("{} has an empty value", name),
                  sformat("give {}, or leave it out", (*spec)->value));
  }
  cut.operands.assign(word != arguments.end() && *word == "--" ? word + 1 : word, arguments.end());
  return cut;
}

CLI::Option* declare(CLI::App& app, const OptionSpec& spec) {
  const std::string names =
      sformat("{}--{}", spec.letter == 0 ? "" : sformat("-{},", spec.letter), spec.name);
  const std::string help(spec.help);
  CLI::Option* option =
      spec.value.empty() ? app.add_flag(names, help)
                         : app.add_option(names, CLI::callback_t(), help)->type_name(std::string(spec.value));
  if (value_is_optional(spec)) option->expected(0, 1);
  return option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void print_help(const Command& command) {
  CLI::App app(std::string(command.summary), sformat("gpuseat {}", command.name));
  for (const auto& [title, options] : option_groups(command)) {
    for (const OptionSpec* spec : options) {
      if (!spec->help.empty()) declare(app, *spec)->group(std::string(title));
    }
  }
  app.get_formatter()->column_width(34);
  print(sformat("{}.\n\nUsage: {}\n{}", command.summary, command.usage,
                CLI::Formatter(dynamic_cast<const CLI::Formatter&>(*app.get_formatter()))
                    .make_groups(&app, CLI::AppFormatMode::Normal)));
}

/// Only the options that were named are declared: declaring all would add a tenth to a rank's start.
void read_flags(const Command& command, Cut& cut, config::Settings& settings) {
  CLI::App app;
  std::vector<CLI::Option*> declared;
  for (const OptionSpec* spec : cut.named) declared.push_back(declare(app, *spec));
  try {
    std::reverse(cut.options.begin(), cut.options.end());
    app.parse(cut.options);
  } catch (const CLI::ParseError& error) {
    throw Error(error.what(), help_hint(command));
  }
  for (std::size_t i = 0; i < declared.size(); ++i) {
    Strings values = declared[i]->results();
    if (cut.named[i]->reach != OptionSpec::kRepeatedFlag && values.size() > 1) values = {values.back()};
    settings.offer(std::string(cut.named[i]->name), {values, sformat("--{}", cut.named[i]->name)});
  }
}

}  // namespace

bool parse_arguments(const Command& command, const Strings& arguments, Invocation& invocation) {
  Cut cut = cut_at_program(command, arguments);
  if (cut.wants_help) {
    print_help(command);
    return false;
  }
  if (!command.takes_program && !cut.operands.empty()) {
    throw Error(sformat("`gpuseat {}` does not take {}", command.name, quoted(cut.operands.front())),
                help_hint(command));
  }
  if (!cut.options.empty()) read_flags(command, cut, invocation.settings);
  invocation.operands = std::move(cut.operands);
  invocation.files = std::move(cut.files);
  return true;
}

}  // namespace gpuseat::cli
