#pragma once

#include <span>

#include "base/text.h"

/// The words of commands and scripts, and the lists in tables that they are compared with.
namespace gpuseat::programs {

using Words = std::span<const std::string>;

/// Whether any entry of a list, separated by spaces, passes the test.
template <typename Test>
bool any_entry(std::string_view list, Test test) {
  while (!list.empty()) {
    const std::size_t end = std::min(list.find(' '), list.size());
    if (test(list.substr(0, end))) return true;
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return false;
}

/// An entry may begin or end with *, which stands for any text.
bool fits(std::string_view entry, std::string_view word);
bool is_listed(std::string_view list, std::string_view word);
std::string_view without_directory(std::string_view word);
bool is_assignment(std::string_view word);

struct SimpleCommand {
  Strings words;
  bool conditional = false;  ///< it is in a branch or a function, so it may never run
};

/// Without comments, quotes, redirections and the braces of ${NAME}. Nothing is expanded.
std::vector<SimpleCommand> shell_commands(std::string_view text);

/// Python without its comments and the strings in triple quotes.
std::string python_code(std::string_view text);
/// The names, numbers and the words in the strings of a line of Python.
Strings python_words(std::string_view line);

}  // namespace gpuseat::programs
