#include "batch/shell_text.h"

#include <cctype>

#include "base/text.h"

namespace gpuseat::batch {
namespace {

bool ends_shell_word(char letter) {
  return letter == ' ' || letter == '\t' || letter == '\n' || letter == ';' || letter == '&' ||
         letter == '|' || letter == '(' || letter == ')' || letter == '<' || letter == '>';
}

bool is_assignment(std::string_view word) {
  std::size_t at = 0;
  while (at < word.size() && (std::isalnum(static_cast<unsigned char>(word[at])) != 0 || word[at] == '_'))
    ++at;
  return at > 0 && (word.substr(at).starts_with('=') || word.substr(at).starts_with("+="));
}

class ShellReader {
 public:
  ShellReader(std::string_view text, std::size_t start, ShellCommand& command)
      : text_(text), at_(start), command_(command) {}

  void read() {
    const std::size_t start = at_;
    std::size_t last = at_;
    for (bool whole = false; !whole && at_ < text_.size();) {
      const char letter = text_[at_];
      if (letter == ' ' || letter == '\t') {
        ++at_;
      } else if (sees("\\\n")) {
        at_ += 2;
      } else if (letter == '#') {
        const std::size_t end = line_end();
        command_.comment = text_.substr(at_ + 1, end - at_ - 1);
        at_ = end;
      } else if (letter == '\n') {
        ++at_;
        if (!markers_.empty()) last = skip_documents();
        at_start_ = true;
        whole = is_whole();
      } else {
        command_.comment = {};
        command_.ends_in_background = goes_on_ = false;
        ends_shell_word(letter) ? read_operator() : take(read_word());
        last = at_;
      }
    }
    command_.unfinished = command_.unfinished || !is_whole() || !markers_.empty();
    command_.text = trim(text_.substr(start, last - start));
    command_.end = at_;
  }

 private:
  [[nodiscard]] bool sees(std::string_view part) const { return text_.substr(at_).starts_with(part); }
  [[nodiscard]] bool is_whole() const { return blocks_ <= 0 && subshells_ == 0 && !goes_on_; }
  [[nodiscard]] std::size_t line_end() const { return std::min(text_.find('\n', at_), text_.size()); }
  void skip_blanks() { at_ = std::min(text_.find_first_not_of(" \t", at_), text_.size()); }

  /// Returns where the last one's marker ends.
  std::size_t skip_documents() {
    std::size_t end = at_;
    while (!markers_.empty() && at_ < text_.size()) {
      end = line_end();
      if (trim(text_.substr(at_, end - at_)) == markers_.front()) markers_.erase(markers_.begin());
      at_ = std::min(end + 1, text_.size());
    }
    return end;
  }

  /// Through quotes and substitutions, which may be nested.
  std::string_view read_word() {
    const std::size_t start = at_;
    std::string closers;
    for (; at_ < text_.size(); ++at_) {
      const char letter = text_[at_];
      const char closer = closers.empty() ? '\0' : closers.back();
      const char before = at_ == start ? '\0' : text_[at_ - 1];
      command_.quotes_a_break = command_.quotes_a_break || (letter == '\n' && closer != '\0');
      if (letter == closer || (letter == '\'' && closer == '$')) {
        closers.pop_back();
      } else if (letter == '\\' && closer != '\'') {
        ++at_;
      } else if (closer == '\'' || closer == '$') {
        continue;
      } else if (letter == '(' && (before == '$' || closer == ')' || (before == '=' && closer == '\0'))) {
        closers += ')';
      } else if (letter == '{' && before == '$') {
        closers += '}';
      } else if (letter == '"' || letter == '`' || (letter == '\'' && closer != '"')) {
        closers += letter == '\'' && before == '$' ? '$' : letter;
      } else if (closer == '\0' && ends_shell_word(letter)) {
        break;
      }
    }
    at_ = std::min(at_, text_.size());
    command_.unfinished = command_.unfinished || !closers.empty();
    return text_.substr(start, at_ - start);
  }

  void read_redirection() {
    const bool document = sees("<<") && !sees("<<<") && subshells_ < 2;  // in (( )) it is a shift
    at_ = std::min(text_.find_first_not_of(document ? "<-" : "<>&|", at_), text_.size());
    skip_blanks();
    std::string target(read_word());
    if (!document) return;
    std::erase_if(target, [](char letter) { return letter == '\'' || letter == '"' || letter == '\\'; });
    markers_.push_back(target);
  }

  void read_operator() {
    if (sees("<") || sees(">") || sees("&>")) return read_redirection();
    at_start_ = true;
    if (sees("()")) {
      command_.defines_function = command_.defines_function || (blocks_ == 0 && command_.words.size() <= 2);
      goes_on_ = true;
      at_ += 2;
    } else if (sees("&&") || sees("||") || sees("|&")) {
      goes_on_ = true;
      at_ += 2;
    } else {
      const char letter = text_[at_++];
      goes_on_ = letter == '|';
      command_.ends_in_background = letter == '&';
      // A pattern of `case` closes what it has not opened.
      subshells_ = std::max(subshells_ + (letter == '(' ? 1 : letter == ')' ? -1 : 0), 0);
    }
  }

  void take(std::string_view word) {
    if (word == "{" && command_.defines_function) at_start_ = true;
    if (at_start_) {
      if (take_keyword(word)) return;
      command_.simples.push_back({command_.words.size(), 0, subshells_ > 0});
      at_start_ = false;
    }
    if (command_.simples.back().count == 0 && is_assignment(word)) return;
    command_.words.push_back(word);
    ++command_.simples.back().count;
  }

  /// True for one that a command follows.
  bool take_keyword(std::string_view word) {
    const bool loop = word == "for" || word == "while" || word == "until";
    const bool closes = word == "fi" || word == "done" || word == "esac" || word == "}";
    command_.has_loop = command_.has_loop || loop;
    command_.defines_function = command_.defines_function || (word == "function" && command_.words.empty());
    if (loop || word == "if" || word == "case" || word == "{") ++blocks_;
    if (closes) --blocks_;
    return closes || (loop && word != "for") || word == "if" || word == "{" || word == "then" ||
           word == "do" || word == "else" || word == "elif" || word == "!" || word == "time";
  }

  std::string_view text_;
  std::size_t at_;
  ShellCommand& command_;
  Strings markers_;  ///< of here-documents that begin after this line
  int blocks_ = 0;
  int subshells_ = 0;
  bool goes_on_ = false;
  bool at_start_ = true;
};

}  // namespace

void read_shell_command(std::string_view text, std::size_t start, ShellCommand& command) {
  command = {.words = std::move(command.words), .simples = std::move(command.simples)};
  command.words.clear();
  command.simples.clear();
  ShellReader(text, start, command).read();
}

}  // namespace gpuseat::batch
