#include "base/pattern.h"

#include <cctype>

#include "base/lists.h"

namespace gpuseat {

Pattern::Pattern(std::string_view text, const Lookup& lookup) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool doubled = text.substr(at).starts_with("{{");
    const std::size_t start = at + (doubled ? 2 : 1);
    const std::size_t end = text[at] == '{' ? text.find_first_of("{}", start) : std::string_view::npos;
    const bool closed = end != std::string_view::npos && text.substr(end).starts_with(doubled ? "}}" : "}");
    const std::string name(closed ? text.substr(start, end - start) : "");
    const bool for_a_shell = at > 0 && text[at - 1] == '$' && !name.empty();
    if (doubled && looks_like_placeholder(trim(name.substr(0, name.find(':'))))) {
      pieces_.back().text += "{" + name + "}";
      at = end + 1;
    } else if (const int field = closed && !doubled && !for_a_shell ? lookup(name) : -1; field >= 0) {
      pieces_.back().field = field;
      pieces_.emplace_back();
      at = end;
    } else {
      pieces_.back().text += text[at];
    }
  }
}

std::string Pattern::filled(const std::function<std::string(int)>& value) const {
  std::string text;
  for (const Piece& piece : pieces_) {
    text += piece.text;
    if (piece.field >= 0) text += value(piece.field);
  }
  return text;
}

std::string filled_in(std::string_view text, const std::map<std::string, std::string>& values) {
  Strings names;
  const Pattern pattern(
      text, [&](const std::string& name) { return values.contains(name) ? intern(names, name) : -1; });
  return pattern.filled([&](int field) { return values.at(names[field]); });
}

bool is_placeholder_name(std::string_view name) {
  const auto belongs = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.' || letter > 127;
  };
  return !name.empty() && std::string_view("0123456789-.").find(name[0]) == std::string_view::npos &&
         !contains(name, "..") && std::ranges::all_of(name, belongs);
}

bool looks_like_placeholder(std::string_view name) {
  return is_placeholder_name(name) || holds<std::string_view>({".", "/", "//", "/.", "#", "%"}, name);
}

Strings names_in_braces(const Strings& texts) {
  Strings names;
  for (const std::string& text : texts) {
    const Pattern pattern(text,
                          [&](const std::string& name) { return name.empty() ? -1 : intern(names, name); });
  }
  return names;
}

}  // namespace gpuseat
