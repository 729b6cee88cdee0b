#include "base/lists.h"
#include "cli/manual.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

/// "own all keep" for "own|all|keep"; a word in capitals stands for any value.
std::string choices(const OptionSpec& option) {
  return join(filtered(split(option.value, '|'), [](const std::string& word) { return word == lower(word); }),
              " ");
}

/// The words that can follow `start`, which is empty or a command's first word.
std::string next_words(const std::string& start) {
  Strings found;
  for (const Command* command : public_commands()) {
    const Strings name = words(command->name);
    if (start.empty()) intern(found, name.front());
    if (name.size() > 1 && name.front() == start) found.push_back(name.back());
  }
  return join(found, " ");
}

/// A function for bash and zsh that sets `offer` to the words that can follow the words in $1, whose last is
/// $2. It fails where a file's name belongs.
std::string offer_function() {
  std::string text = "_gpuseat_offer() {\n  case \"$1 \" in\n";
  for (const std::string& first : words(next_words(""))) {
    if (!next_words(first).empty()) text += sformat("    '{} ') offer='{}' ;;\n", first, next_words(first));
  }
  text += sformat("    ' ') offer='{} --help --version' ;;\n    *) offer= ;;\n  esac\n  case \"$1 \" in\n",
                  next_words(""));
  for (const Command* command : public_commands()) {
    Strings flags;
    text += sformat("    '{} '*)\n      case $2 in\n", command->name);
    for (const OptionSpec* option : public_options(*command)) {
      flags.push_back(sformat("--{}", option->name));
      if (!option->value.empty())
        text += sformat("        {}) {} ;;\n", flags.back(),
                        choices(*option).empty() ? "return 1" : sformat("offer='{}'", choices(*option)));
    }
    text += sformat("        *) offer=\"$offer {} --help\" ;;\n      esac\n      ;;\n", join(flags, " "));
  }
  return text + "  esac\n}\n\n";
}

}  // namespace

std::string bash_completion() {
  return "# shellcheck shell=bash\n" + offer_function() + R"sh(_gpuseat() {
  local offer before="${COMP_WORDS[*]:1:COMP_CWORD-1}" last=${COMP_WORDS[COMP_CWORD - 1]} current=${COMP_WORDS[COMP_CWORD]}
  COMPREPLY=()
  if [[ $last == -- ]]; then
    mapfile -t COMPREPLY < <(compgen -c -- "$current")
  elif [[ " $before " != *' -- '* ]] && _gpuseat_offer "$before" "$last"; then
    mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$current")
  fi
}
complete -o default -F _gpuseat gpuseat
)sh";
}

std::string zsh_completion() {
  return "#compdef gpuseat\n" + offer_function() + R"sh(local offer program=${words[(i)--]}
if ((program < CURRENT)); then
  shift $program words
  ((CURRENT -= program))
  _normal
elif ! { _gpuseat_offer "${(j: :)words[2,CURRENT-1]}" "${words[CURRENT-1]}" && compadd -- ${=offer} }; then
  _files
fi
)sh";
}

std::string fish_completion() {
  std::string text = R"sh(function __gpuseat_after
    string match --quiet --regex -- "^$argv[1]\$" (string join ' ' -- (commandline -opc)[2..-1] '')
end
)sh";
  for (const Command* command : public_commands()) {
    const Strings name = words(command->name);
    text += sformat("complete -c gpuseat -f -n \"__gpuseat_after '{}'\" -a {} -d {}\n",
                    name.size() > 1 ? name.front() + " " : "", name.back(), shell_word(command->summary));
    for (const OptionSpec* option : public_options(*command)) {
      const std::string value =
          option->value.empty()
              ? ""
              : (choices(*option).empty() ? " -r" : sformat(" -x -a '{}'", choices(*option)));
      text += sformat("complete -c gpuseat -n \"__gpuseat_after '{} .*'\" -l {}{} -d {}\n", command->name,
                      option->name, value, shell_word(option->help));
    }
  }
  return text + sformat("complete -c gpuseat -f -n \"__gpuseat_after ''\" -a '{}'\n", next_words(""));
}

}  // namespace gpuseat::cli
