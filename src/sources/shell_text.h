#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// As much of bash's grammar as tells where a command ends, what it runs and which variables it uses.
/// All views point into the text that was read.
namespace gpuseat::sources {

using Words = std::span<const std::string_view>;

/// A use of a variable, or of one of the shell's own such as $1 and $?.
struct Parameter {
  std::string_view name;
  bool has_default = false;  ///< as in ${NAME:-x}, so it may be unset
  bool reads = true;
  bool writes = false;  ///< as in $((n++)) and ${NAME:=x}
  bool in_arithmetic = false;
  std::string_view assigned_to = {};  ///< the variable whose new value it is a part of
};

struct Redirection {
  std::string_view sign;
  std::string_view target;
};

/// A program or builtin with its arguments. The heads of `for` and `case`, `[[` and `((` count as such.
struct SimpleCommand {
  std::string_view text;
  std::string_view pipeline;  ///< the innermost one around it
  std::vector<std::string_view> assignments;
  std::vector<std::string_view> words;
  std::vector<Redirection> redirections;
  std::vector<Parameter> parameters;
  std::string_view function;  ///< in whose definition it stands
  bool in_subshell = false;
  bool in_substitution = false;
  bool in_compound = false;  ///< between braces, or in an `if`, a `case` or a loop
  bool is_conditional = false;
  bool follows_or = false;
  bool in_background = false;
};

/// A whole command: one line, or several that belong together.
struct ShellCommand {
  std::string_view text;     ///< without white space around it, or a comment after it
  std::string_view comment;  ///< after it, without the #
  std::size_t end = 0;       ///< where the next line begins
  /// In the order in which they run, so a substitution comes before the command that has it.
  std::vector<SimpleCommand> simples;
  std::vector<std::string_view> functions;  ///< that it defines
  std::string_view unexpected;              ///< the first text that breaks the grammar
  bool unfinished = false;                  ///< the text ended inside it
  bool has_loop = false;
  bool has_stray_quote = false;  ///< one that opens inside a word, as in don't, and closes on a later line
  bool ends_in_background = false;
  bool has_inner_background = false;  ///< an & anywhere but at its end
};

/// Reads the command that begins at `start`.
ShellCommand read_shell_command(std::string_view text, std::size_t start = 0);

/// What the shell makes of a word, unless that depends on a variable, a command or the files that there are.
std::optional<std::string> literal(std::string_view word);
/// The NAME of NAME=value, NAME+=value or NAME[1]=value; empty for another word.
std::string_view assigned_name(std::string_view word);

}  // namespace gpuseat::sources
