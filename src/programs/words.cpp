#include "programs/words.h"

#include <utility>

namespace gpuseat::programs {
namespace {

bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

class CommandSplitter {
 public:
  explicit CommandSplitter(std::string_view text) : text_(text) {}

  std::vector<SplitCommand> read() {
    for (; at_ < text_.size(); ++at_) take(text_[at_]);
    end_command();
    return std::move(commands_);
  }

 private:
  [[nodiscard]] char next() const { return at_ + 1 < text_.size() ? text_[at_ + 1] : '\0'; }
  [[nodiscard]] std::size_t position_of(char letter) const {
    return std::min(text_.find(letter, at_ + 1), text_.size());
  }

  void add(std::string_view part) {
    word_ += part;
    in_word_ = true;
  }

  void take(char letter) {
    if (letter == '\\' && quote_ != '\'') {
      if (next() == '\r') ++at_;
      if (next() != '\n') add(text_.substr(at_ + 1, 1));
      ++at_;
    } else if (letter == '$' && next() == '{' && quote_ != '\'') {
      const std::size_t end = position_of('}');
      add("$");
      add(text_.substr(at_ + 2, end - at_ - 2));
      at_ = end;
    } else if (quote_ == '\0' ? is_among(letter, "'\"") : letter == quote_) {
      quote_ = quote_ == '\0' ? letter : '\0';
      in_word_ = true;
    } else if (quote_ != '\0' || !is_among(letter, " \t\r\n;|&()`<>#") || (letter == '#' && in_word_)) {
      add(text_.substr(at_, 1));
    } else {
      take_operator(letter);
    }
  }

  void take_operator(char letter) {
    if (letter == '#') {
      at_ = position_of('\n') - 1;
    } else if (is_among(letter, "<>") || (letter == '&' && next() == '>')) {
      if (to_int(word_)) redirected_ = true;  // the 2 of 2>
      end_word();
      while (is_among(next(), "<>&|")) ++at_;
      redirected_ = true;
    } else if (is_among(letter, " \t\r")) {
      end_word();
    } else {
      // What an assignment gets from a command is not empty.
      if (letter == '`' && word_.ends_with('=')) add("$");
      end_command();
      if (is_among(letter, "&|") && next() == letter) {
        follows_test_ = true;
        ++at_;
      }
    }
  }

  void end_word() {
    if (!std::exchange(in_word_, false)) return;
    std::string word = std::exchange(word_, {});
    if (std::exchange(redirected_, false)) return;
    const bool is_first = words_.empty() || words_.front() == "function";
    if (is_first && is_listed("if case {", word)) ++depth_;
    if (is_first && is_listed("fi esac }", word)) depth_ = std::max(depth_ - 1, 0);
    if (!is_first || !is_listed("if then else elif fi while until do done esac ! { }", word))
      words_.push_back(std::move(word));
  }

  void end_command() {
    end_word();
    redirected_ = false;
    if (words_.empty()) return;
    const bool conditional = std::exchange(follows_test_, false) || depth_ > 0;
    commands_.push_back({std::exchange(words_, {}), conditional});
  }

  std::string_view text_;
  std::size_t at_ = 0;
  char quote_ = '\0';
  std::string word_;
  bool in_word_ = false;
  bool redirected_ = false;
  bool follows_test_ = false;
  int depth_ = 0;
  Strings words_;
  std::vector<SplitCommand> commands_;
};

/// Past the end of the Python string that `quote` opens at `start`.
std::size_t end_of_string(std::string_view text, std::size_t start, std::string_view quote) {
  for (std::size_t at = start + quote.size(); at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text.substr(at).starts_with(quote)) return at + quote.size();
    if (text[at] == '\n' && quote.size() == 1) return at;
  }
  return text.size();
}

}  // namespace

bool is_assignment(std::string_view word) {
  const std::size_t equals = word.find('=');
  return equals != std::string_view::npos && equals > 0 && word.find_first_of(" /-$") > equals;
}

std::vector<SplitCommand> shell_commands(std::string_view text) { return CommandSplitter(text).read(); }

std::string python_code(std::string_view text) {
  std::string code;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t mark = at;
    while (mark < text.size() && text[mark] != '#' && text[mark] != '\'' && text[mark] != '"') ++mark;
    code += text.substr(at, mark - at);
    if (mark == text.size()) break;
    const bool is_triple = text.substr(mark, 3) == std::string(3, text[mark]);
    at = text[mark] == '#' ? text.find('\n', mark)
                           : end_of_string(text, mark, text.substr(mark, is_triple ? 3 : 1));
    if (text[mark] != '#' && !is_triple) code += text.substr(mark, at - mark);
  }
  return code;
}

Strings python_words(std::string_view line) {
  std::string spaced(line);
  for (char& letter : spaced) {
    if (is_among(letter, "\"',;()[]}")) letter = ' ';
    if (letter == '{') letter = '$';  // a field of an f-string is a variable
  }
  return words(spaced);
}

}  // namespace gpuseat::programs
