#pragma once

#include <span>

#include "base/text.h"
#include "base/word_list.h"

/// The words of commands and scripts.
namespace gpuseat::programs {

using WordSpan = std::span<const std::string>;

bool is_assignment(std::string_view word);

struct SplitCommand {
  Strings words;
  bool conditional = false;  ///< it is in a branch or a function, so it may never run
};

/// Without comments, quotes, redirections and the braces of ${NAME}. Nothing is expanded.
std::vector<SplitCommand> shell_commands(std::string_view text);

/// Python without its comments and the strings in triple quotes.
std::string python_code(std::string_view text);
/// The names, numbers and the words in the strings of a line of Python.
Strings python_words(std::string_view line);

}  // namespace gpuseat::programs
