#pragma once

#include <span>
#include <string_view>
#include <vector>

/// As much of the shell's grammar as tells where a command ends and which programs it names.
namespace gpuseat::batch {

using Words = std::span<const std::string_view>;

/// A whole command: one line, or several that belong together. Its views point into the text.
struct ShellCommand {
  struct Simple {
    std::size_t first = 0;  ///< in `words`
    std::size_t count = 0;
    bool nested = false;  ///< in a subshell
  };

  std::string_view text;     ///< without white space around it, or a comment after it
  std::string_view comment;  ///< after it, without the #
  std::size_t end = 0;       ///< where the next line begins
  std::vector<std::string_view> words;
  std::vector<Simple> simples;  ///< without keywords and leading assignments, so some have no word
  bool unfinished = false;      ///< the text ended inside it
  bool has_loop = false;
  bool quotes_a_break = false;
  bool defines_function = false;
  bool ends_in_background = false;

  [[nodiscard]] Words words_of(const Simple& simple) const {
    return Words(words).subspan(simple.first, simple.count);
  }
};

/// Reads the command that begins at `start`. `command` is used again, so that a long file allocates little.
void read_shell_command(std::string_view text, std::size_t start, ShellCommand& command);

}  // namespace gpuseat::batch
