#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuseat {

using Strings = std::vector<std::string>;

std::string vsformat(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, compiled once. The packaged libfmt is shared and would load libstdc++ at every start.
template <typename... Args>
std::string sformat(fmt::format_string<Args...> pattern, Args&&... arguments) {
#if FMT_VERSION >= 100000
  return vsformat(pattern.get(), fmt::make_format_args(arguments...));
#else
  return vsformat(pattern, fmt::make_format_args(arguments...));
#endif
}

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string upper(std::string_view text);
bool contains(std::string_view text, std::string_view part);

/// The trimmed pieces between separators. Empty pieces are kept; empty text has none.
Strings split(std::string_view text, char separator);
/// The runs of text between white space.
Strings words(std::string_view text);
/// The second word of the line whose first is `key`, as in the kernel's status files. Empty if there is none.
std::string word_after(std::string_view text, std::string_view key);
std::string join(const Strings& pieces, std::string_view separator);
std::string join(const std::vector<int>& numbers, std::string_view separator);

/// A whole number that fills the text, or nothing.
std::optional<int> to_int(std::string_view text, int base = 10);
std::optional<std::uint64_t> to_uint64(std::string_view text, int base = 10);
std::optional<double> to_double(std::string_view text);

/// "1 core", "2 cores".
std::string counted(std::size_t count, std::string_view noun);
/// Users' text for a message: in quotes, cut to a readable length, control characters escaped.
std::string in_quotes(std::string_view text);
/// An object, since a function would lose to std::quoted wherever a standard header brings that in.
inline constexpr auto quoted = &in_quotes;
/// One word for a POSIX shell, whatever the text holds.
std::string shell_word(std::string_view text);
std::string shell_line(const Strings& command);
std::string replaced(std::string text, std::string_view part, std::string_view by);
/// Text without a leading byte order mark or the carriage returns of CRLF.
std::string without_bom_and_cr(std::string text);
std::uint64_t stable_hash(std::string_view text);
/// A measurement with four digits or all its whole ones.
std::string figure_text(double value);
/// "45 s", "12 min", "3.5 h".
std::string duration_text(double seconds);
/// Sixteen hex digits that stay the same in every release, for names of files and directories.
std::string digest(std::string_view text);

}  // namespace gpuseat
