#include "cli/arguments.h"

#include "base/lists.h"
#include "cli/help.h"
#include "cli/manual.h"
#include "cli/messages.h"
#include "config/options.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

bool value_is_optional(const OptionSpec& spec) { return spec.value.starts_with('['); }
bool is_option(const std::string& word) { return word.size() > 1 && word.starts_with('-') && !to_int(word); }
std::string help_hint(const Command& command) { return sformat("see `gpuseat help {}`", command.name); }

/// Two commands may have options of one name, as with --wait.
bool has_variable_anywhere(std::string_view name) {
  return std::ranges::any_of(commands(), [&](const Command* command) {
    return std::ranges::any_of(public_options(*command), [&](const OptionSpec* spec) {
      return spec->name == name && spec->reach < OptionSpec::kFlagOnly;
    });
  });
}

/// Reads flags up to where the program begins, whose arguments stay exactly as they are.
class FlagReader {
 public:
  FlagReader(const Command& command, const Strings& arguments)
      : command_(command), next_(arguments.begin()), end_(arguments.end()) {}

  /// False if the help is asked for.
  bool read_into(Invocation& call) {
    while (next_ != end_ && *next_ != "--" && (is_option(*next_) || command_.takes_files)) {
      const std::string& word = *next_++;
      if (word == "-h" || word == "--help") return false;
      if (is_option(word)) {
        call.flags.push_back(read_flag(word));
      } else {
        call.files.push_back(word);
      }
    }
    call.operands.assign(next_ != end_ && *next_ == "--" ? next_ + 1 : next_, end_);
    for (auto& [name, values] : flags_) call.settings.offer(name, {std::move(values), "--" + name});
    return true;
  }

 private:
  [[nodiscard]] const OptionSpec& spec_of(const std::string& flag) {
    if (groups_.empty()) groups_ = option_groups(command_);
    for (const OptionGroup& group : groups_) {
      for (const OptionSpec* spec : group.options) {
        if (flag.starts_with("--") ? spec->name == flag.substr(2) : spec->letter == flag[1]) return *spec;
      }
    }
    Strings known;
    for (const OptionSpec* spec : public_options(command_)) known.push_back(sformat("--{}", spec->name));
    const std::string guess = did_you_mean(flag, known);
    throw Error(
        sformat("{} is not an option of `gpuseat {}`", quoted(flag), command_.name),
        !guess.empty()
            ? guess
            : help_hint(command_) + (command_.name == "batch" ? "; a script's own options go after --" : ""));
  }

  /// The next word, even if it begins with a hyphen, unless the value may be left out.
  std::string following_value(const OptionSpec& spec, const std::string& flag) {
    if (spec.value.empty()) return "true";
    if (next_ != end_ && *next_ != "--" && !(value_is_optional(spec) && is_option(*next_)))
      return not_empty(*next_++, spec, flag);
    if (value_is_optional(spec)) return "";
    throw Error(sformat("{} needs a value: {}", flag, spec.value), help_hint(command_));
  }

  static std::string not_empty(std::string value, const OptionSpec& spec, const std::string& flag) {
    if (!value.empty()) return value;
    throw Error(sformat("{} has an empty value", flag),
                sformat("give {}, or leave it out", spec.value.empty() ? "true or false" : spec.value));
  }

  /// "--ranks=4", "-n4", or either with the value as the next word.
  std::pair<const OptionSpec*, std::string> read_flag(const std::string& word) {
    const bool is_long = word.starts_with("--");
    const std::string flag = word.substr(0, is_long ? word.find('=') : 2);
    const OptionSpec& spec = spec_of(flag);
    const std::string value = flag == word
                                  ? following_value(spec, flag)
                                  : not_empty(word.substr(flag.size() + (is_long ? 1 : 0)), spec, flag);
    Strings& values = flags_[std::string(spec.name)];
    if (!spec.repeats()) values.clear();
    values.push_back(value);
    return {&spec, value};
  }

  const Command& command_;
  Strings::const_iterator next_;
  Strings::const_iterator end_;
  std::vector<OptionGroup> groups_;
  std::map<std::string, Strings> flags_;
};

}  // namespace

void refuse_flag_variables(const Command& command, const Environment& env) {
  for (const config::OptionSpecs options :
       {command.options, command.reserves ? config::reserve_options() : config::OptionSpecs()}) {
    for (const OptionSpec& spec : options) {
      if (spec.reach < OptionSpec::kFlagOnly) continue;
      if (const std::string variable = config::variable_name(spec.name);
          !env.get(variable).empty() && !has_variable_anywhere(spec.name))
        throw Error(sformat("{} is set, and --{} cannot come from a variable", variable, spec.name),
                    "unset it, and give the option");
    }
  }
}

bool parse_arguments(const Command& command, const Strings& arguments, Invocation& invocation) {
  if (!FlagReader(command, arguments).read_into(invocation)) {
    print(command_help(command, false));
    return false;
  }
  invocation.arguments = arguments;
  if (invocation.operands.empty()) return true;
  if (!command.takes_program) {
    throw Error(sformat("`gpuseat {}` does not take {}", command.name, quoted(invocation.operands.front())),
                help_hint(command));
  }
  invocation.settings.offer(config::kCommandSetting, {invocation.operands, "the program"});
  return true;
}

}  // namespace gpuseat::cli
