#include "base/text.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <system_error>

#include "base/error.h"

namespace gpuseat {
namespace {

/// find_first_of() would call memchr for every letter.
bool is_space(char letter) { return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n'; }

template <typename Number, typename... Base>
std::optional<Number> parse_whole(std::string_view text, Base... base) {
  text = trim(text);
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base...);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

std::string mapped(std::string_view text, int (*change)(int)) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(change(static_cast<unsigned char>(letter)));
  return result;
}

}  // namespace

std::string errno_text(int code) { return std::generic_category().message(code); }

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

std::string lower(std::string_view text) { return mapped(text, ::tolower); }
std::string upper(std::string_view text) { return mapped(text, ::toupper); }
bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Strings split(std::string_view text, char separator) {
  Strings pieces;
  if (trim(text).empty()) return pieces;
  for (;;) {
    const auto stop = text.find(separator);
    pieces.emplace_back(trim(text.substr(0, stop)));
    if (stop == std::string_view::npos) return pieces;
    text.remove_prefix(stop + 1);
  }
}

Strings words(std::string_view text) {
  Strings found;
  for (text = trim(text); !text.empty(); text = trim(text.substr(found.back().size()))) {
    found.emplace_back(text.begin(), std::ranges::find_if(text, is_space));
  }
  return found;
}

std::string word_after(std::string_view text, std::string_view key) {
  for (const std::string& line : split(text, '\n')) {
    const Strings fields = line.starts_with(key) ? words(line) : Strings();
    if (fields.size() > 1 && fields[0] == key) return fields[1];
  }
  return "";
}

std::string join(const Strings& pieces, std::string_view separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

std::string join(const std::vector<int>& numbers, std::string_view separator) {
  Strings pieces;
  pieces.reserve(numbers.size());
  for (const int number : numbers) pieces.push_back(std::to_string(number));
  return join(pieces, separator);
}

std::optional<int> to_int(std::string_view text, int base) { return parse_whole<int>(text, base); }

std::optional<std::uint64_t> to_uint64(std::string_view text, int base) {
  return parse_whole<std::uint64_t>(text, base);
}

std::optional<double> to_double(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::string counted(std::size_t count, std::string_view noun) {
  return sformat("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string result = "'";
  for (const char letter : text.substr(0, kLongest)) {
    const auto code = static_cast<unsigned char>(letter);
    result += std::iscntrl(code) != 0 ? sformat("\\x{:02x}", code) : std::string(1, letter);
  }
  return result + (text.size() > kLongest ? "...'" : "'");
}

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains("_-+./:,@%=", std::string(1, static_cast<char>(letter)));
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return std::string(text);
  std::string result = "'";
  for (const char letter : text) result += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return result + "'";
}

std::string shell_line(const Strings& command) {
  Strings line;
  for (const std::string& word : command) line.push_back(shell_word(word));
  return join(line, " ");
}

std::string replaced(std::string text, std::string_view part, std::string_view by) {
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += by.size())
    text.replace(at, part.size(), by);
  return text;
}

std::string without_bom_and_cr(std::string text) {
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  if (text.starts_with(kBom)) text.erase(0, kBom.size());
  // A carriage return alone ends a line on old Macs; elsewhere it is text.
  if (!contains(text, "\n")) std::replace(text.begin(), text.end(), '\r', '\n');
  std::size_t kept = std::min(text.find('\r'), text.size());
  for (std::size_t at = kept; at < text.size(); ++at) {
    if (text[at] != '\r' || (at + 1 < text.size() && text[at + 1] != '\n')) text[kept++] = text[at];
  }
  text.resize(kept);
  return text;
}

std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a; std::hash may differ between builds
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

std::string duration_text(double seconds) {
  if (seconds < 100) return sformat("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  return seconds < 6000 ? sformat("{:.0f} min", seconds / 60) : sformat("{:.1f} h", seconds / 3600);
}

std::string digest(std::string_view text) { return sformat("{:016x}", stable_hash(text)); }

std::string figure_text(double value) {
  return value >= 1000 ? sformat("{:.0f}", value) : sformat("{:.4g}", value);
}

}  // namespace gpuseat
