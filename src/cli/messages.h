#pragma once

#include <string>
#include <string_view>

#include "placement/plan.h"

namespace gpuseat::cli {

/// Writes to standard output, or throws.
void print(std::string_view text);

/// For a write to standard output that has just failed.
Error cannot_print();

/// Passes on what another program said.
void print_to_errors(const std::string& text);
std::string message_line(std::string_view kind, std::string_view text);
void say(std::string_view kind, std::string_view text);

/// Like say(), but of the ranks of one launch on one node only the first to have this to say does.
/// Leaving it to rank 0 would not do for errors: a launcher kills the others when one rank fails.
void say_once(std::string_view kind, std::string_view text, const std::string& runtime_parent);

/// Says the plan's warnings once on the node, and forgets them.
void say_warnings(Plan& plan);

}  // namespace gpuseat::cli
