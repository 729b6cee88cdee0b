#include "sources/shell_text.h"

#include <cctype>

#include "base/lists.h"
#include "base/text.h"

namespace gpuseat::sources {
namespace {

constexpr int kDeepestNesting = 200;

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}
bool ends_shell_word(char letter) { return is_one_of(letter, " \t\n;&|()<>"); }
bool is_digit(char letter) { return std::isdigit(static_cast<unsigned char>(letter)) != 0; }
bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

std::string_view leading_name(std::string_view text) {
  return text.substr(0, std::ranges::find_if_not(text, is_name_letter) - text.begin());
}

// NOLINTBEGIN(misc-no-recursion): the grammar nests, and kDeepestNesting bounds it
class ShellReader {
 public:
  ShellReader(std::string_view text, std::size_t start) : text_(text), at_(start), last_(start) {}

  ShellCommand read() {
    const std::size_t start = at_;
    for (skip_blanks(); !stopped() && !sees("\n"); skip_blanks()) {
      command_.has_inner_background = command_.has_inner_background || command_.ends_in_background;
      command_.ends_in_background = read_and_or();
    }
    if (!stopped()) take_line_break();
    command_.unfinished = command_.unfinished || !documents_.empty();
    command_.text = trim(text_.substr(start, last_ - start));
    command_.end = at_;
    return std::move(command_);
  }

 private:
  struct Document {
    std::string marker;
    bool expands;
    std::size_t simple;
  };

  /// Counts one level of nesting, in which `context_` may be changed.
  class Nested {
   public:
    explicit Nested(ShellReader& reader) : reader_(reader), outer_(reader.context_) {
      if (++reader.depth_ > kDeepestNesting) reader.give_up();
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() {
      --reader_.depth_;
      reader_.context_ = outer_;
    }

   private:
    ShellReader& reader_;
    SimpleCommand outer_;
  };

  [[nodiscard]] bool stopped() const { return at_ >= text_.size(); }
  [[nodiscard]] bool sees(std::string_view part) const { return text_.substr(at_).starts_with(part); }
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\n';
  }
  [[nodiscard]] bool sees_word(std::string_view word) const {
    return sees(word) && ends_shell_word(peek(word.size()));
  }
  [[nodiscard]] bool sees_any_word(std::initializer_list<std::string_view> words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return sees_word(word); });
  }
  [[nodiscard]] std::size_t line_end() const { return std::min(text_.find('\n', at_), text_.size()); }
  [[nodiscard]] std::string_view since(std::size_t start) const {
    return text_.substr(start, std::max(last_, start) - start);
  }
  void advance(std::size_t count) { last_ = at_ = std::min(at_ + count, text_.size()); }

  bool take(std::string_view sign) {
    if (!sees(sign)) return false;
    advance(sign.size());
    return true;
  }
  bool take_word(std::string_view word) { return sees_word(word) && take(word); }
  void expect(bool found) {
    if (!found) give_up();
  }

  void give_up() {
    if (stopped()) {
      command_.unfinished = command_.unexpected.empty();
    } else if (command_.unexpected.empty()) {
      command_.unexpected = text_.substr(at_, std::max<std::size_t>(line_end() - at_, 1));
    }
    advance(text_.size());
  }

  void skip_blanks() {
    while (sees(" ") || sees("\t") || sees("\\\n")) at_ += sees("\\\n") ? 2 : 1;
    if (!sees("#")) return;
    const std::size_t end = line_end();
    if (depth_ == 0) command_.comment = text_.substr(at_ + 1, end - at_ - 1);
    at_ = end;
  }

  void skip_lines() {
    const Nested nested(*this);
    for (skip_blanks(); sees("\n"); skip_blanks()) take_line_break();
  }

  void take_line_break() {
    ++at_;
    for (const Document& document : std::exchange(documents_, {})) {
      const std::size_t body = at_;
      while (!stopped() && trim(text_.substr(at_, line_end() - at_)) != document.marker)
        at_ = std::min(line_end() + 1, text_.size());
      if (stopped()) return give_up();
      if (document.expands) read_document(body, document.simple);
      last_ = line_end();
      at_ = std::min(last_ + 1, text_.size());
    }
  }

  /// Calls `read` on a part of the text, and comes back.
  template <typename Read>
  void within(std::size_t start, std::size_t end, Read read) {
    const auto outer = std::tuple(text_, at_, last_);
    std::tie(text_, at_) = std::pair(text_.substr(0, end), start);
    read();
    std::tie(text_, at_, last_) = outer;
  }

  void read_document(std::size_t body, std::size_t owner) {
    SimpleCommand found;
    within(body, at_, [&] {
      while (!stopped()) read_expansion_or_letter(found);
    });
    if (owner < command_.simples.size()) append(command_.simples[owner].parameters, found.parameters);
  }

  [[nodiscard]] bool sees_end_of_list() const {
    return stopped() || sees(")") || sees(";;") || sees(";&") ||
           sees_any_word({"then", "else", "elif", "fi", "do", "done", "esac", "}"});
  }

  void read_list() {
    const Nested nested(*this);
    for (skip_lines(); !sees_end_of_list(); skip_lines())
      command_.has_inner_background = read_and_or() || command_.has_inner_background;
  }

  void read_subshell(bool is_substitution) {
    const Nested nested(*this);
    context_.in_subshell = true;
    context_.in_substitution = context_.in_substitution || is_substitution;
    read_list();
  }

  /// With the ; or & after it. True for &.
  bool read_and_or() {
    const std::size_t first = command_.simples.size();
    const auto outer = std::pair(context_.is_conditional, context_.follows_or);
    read_pipeline();
    while (sees("&&") || sees("||")) {
      context_.is_conditional = true;
      context_.follows_or = sees("||");
      advance(2);
      skip_lines();
      read_pipeline();
    }
    std::tie(context_.is_conditional, context_.follows_or) = outer;
    if (sees(";;") || sees(";&") || take(";") || !take("&")) return false;
    for (SimpleCommand& simple : std::span(command_.simples).subspan(first)) simple.in_background = true;
    return true;
  }

  void read_pipeline() {
    const std::size_t first = command_.simples.size();
    const std::size_t start = at_;
    while (take_word("!") || take_word("time") || (at_ > start && take_word("-p"))) skip_blanks();
    bool is_piped = false;
    for (read_command(); !sees("||") && (take("|&") || take("|")); read_command()) {
      is_piped = true;
      skip_lines();
    }
    for (SimpleCommand& simple : std::span(command_.simples).subspan(first)) {
      simple.in_subshell = simple.in_subshell || is_piped;
      if (simple.pipeline.empty()) simple.pipeline = since(start);
    }
  }

  void read_command() {
    if (sees_end_of_list()) return give_up();
    if (take_word("function")) {
      SimpleCommand unused;
      skip_blanks();
      return read_function(read_word(unused));
    }
    read_compound() ? read_redirections() : read_simple();
  }

  /// Those after a compound command stand as a command without words.
  void read_redirections() {
    SimpleCommand after = context_;
    skip_blanks();
    const std::size_t start = at_;
    while (read_redirection(after)) skip_blanks();
    if (!after.redirections.empty()) add(std::move(after), start);
  }

  void read_function(std::string_view name) {
    skip_blanks();
    if (take("(")) {
      skip_blanks();
      expect(take(")"));
    }
    skip_lines();
    command_.functions.push_back(name);
    const Nested nested(*this);
    const bool had_loop = command_.has_loop;
    context_ = {.function = name};
    sees_word("{") ? read_group() : expect(read_compound());
    command_.has_loop = had_loop;
    read_redirections();
  }

  bool read_compound() {
    if (sees("((")) {
      read_arithmetic_command();
    } else if (sees_word("[[")) {
      read_test();
    } else if (take("(")) {
      read_subshell(false);
      expect(take(")"));
    } else if (sees_any_word({"{", "if", "while", "until", "for", "select", "case"})) {
      const Nested nested(*this);
      context_.in_compound = true;
      context_.is_conditional = context_.is_conditional || !sees("{");
      sees("{") ? read_group() : sees("if") ? read_if() : sees("case") ? read_case() : read_loop();
    } else {
      return false;
    }
    return true;
  }

  void read_group() {
    advance(1);
    read_list();
    expect(take_word("}"));
  }

  void read_if() {
    for (bool goes_on = take_word("if"); goes_on; goes_on = take_word("elif")) {
      read_list();
      expect(take_word("then"));
      read_list();
    }
    if (take_word("else")) read_list();
    expect(take_word("fi"));
  }

  void read_loop() {
    command_.has_loop = true;
    if (take_word("while") || take_word("until")) {
      read_list();
    } else {
      read_head([&](int words) {
        return sees(";") || sees("\n") || sees("((") || (words == 2 && sees_word("do"));
      });
      if (sees("((")) read_arithmetic_command();
      skip_blanks();
      take(";");
      skip_lines();
    }
    expect(take_word("do"));
    read_list();
    expect(take_word("done"));
  }

  void read_case() {
    read_head([](int words) { return words == 2; });
    skip_lines();
    expect(take_word("in"));
    for (skip_lines(); !stopped() && !sees_word("esac"); skip_lines()) {
      SimpleCommand unused;
      take("(");
      do {
        skip_blanks();
        read_word(unused);
        skip_blanks();
      } while (take("|"));
      expect(take(")"));
      read_list();
      if (!take(";;&") && !take(";;") && !take(";&")) break;
    }
    expect(take_word("esac"));
  }

  template <typename Done>
  void read_head(Done is_done) {
    SimpleCommand head = context_;
    const std::size_t start = at_;
    while (!stopped() && !is_done(length(head.words))) {
      head.words.push_back(read_word(head));
      expect(!head.words.back().empty());
      skip_blanks();
    }
    add(std::move(head), start);
  }

  void read_test() {
    SimpleCommand test = context_;
    const std::size_t start = at_;
    while (!stopped() && !sees_word("]]")) {
      ends_shell_word(peek()) ? advance(1) : test.words.push_back(read_word(test));
      while (sees(" ") || sees("\t")) ++at_;
    }
    expect(take("]]"));
    add(std::move(test), start);
  }

  void read_arithmetic_command() {
    SimpleCommand simple = context_;
    const std::size_t start = at_;
    simple.words.push_back(text_.substr(at_, 2));
    read_arithmetic(simple, '(', ')');
    add(std::move(simple), start);
  }

  void read_simple() {
    SimpleCommand simple = context_;
    const std::size_t start = at_;
    for (; !stopped(); skip_blanks()) {
      if (read_redirection(simple)) continue;
      if (sees("(") && simple.words.size() == 1 && simple.assignments.empty())
        return read_function(simple.words[0]);
      const std::size_t known = simple.parameters.size();
      const std::string_view word = read_word(simple);
      if (word.empty()) break;
      const std::string_view name = assigned_name(word);
      for (Parameter& parameter : std::span(simple.parameters).subspan(known)) parameter.assigned_to = name;
      (simple.words.empty() && !name.empty() ? simple.assignments : simple.words).push_back(word);
    }
    expect(last_ > start && !sees("("));
    add(std::move(simple), start);
  }

  void add(SimpleCommand simple, std::size_t start) {
    simple.text = since(start);
    for (Document& document : documents_)
      document.simple = std::min(document.simple, command_.simples.size());
    command_.simples.push_back(std::move(simple));
  }

  bool read_redirection(SimpleCommand& simple) {
    std::size_t sign = at_;
    while (sign < text_.size() && is_digit(text_[sign])) ++sign;
    const std::string_view rest = text_.substr(sign);
    if (rest.starts_with("<(") || rest.starts_with(">(")) return false;
    for (const std::string_view form :
         {"&>>", "<<<", "<<-", "&>", "<<", ">>", "<&", ">&", "<>", ">|", "<", ">"}) {
      if (!rest.starts_with(form)) continue;
      advance(sign - at_ + form.size());
      skip_blanks();
      const std::string_view target = read_word(simple);
      expect(!target.empty());
      simple.redirections.push_back({rest.substr(0, form.size()), target});
      if (form == "<<" || form == "<<-") {
        const std::string marker = literal(target).value_or(std::string(target));
        documents_.push_back({marker, marker == target, std::string_view::npos});
      }
      return true;
    }
    return false;
  }

  std::string_view read_word(SimpleCommand& simple) {
    const std::size_t start = at_;
    while (!stopped()) {
      const char before = at_ > start ? text_[at_ - 1] : ' ';
      if (take("<(") || take(">(")) {
        read_subshell(true);
        expect(take(")"));
      } else if (sees("(") && is_one_of(before, "=@!*+?")) {
        read_up_to(simple, ')');  // an array, or a pattern
      } else if (ends_shell_word(peek())) {
        break;
      } else {
        read_quotes_or_letter(simple, is_name_letter(before));
      }
    }
    return text_.substr(start, at_ - start);
  }

  void read_quotes_or_letter(SimpleCommand& simple, bool is_inside_word = false) {
    const std::size_t start = at_;
    if (take("$'")) {
      while (!stopped() && !sees("'")) advance(sees("\\") ? 2 : 1);
      expect(take("'"));
    } else if (take("'")) {
      advance(std::min(text_.find('\'', at_), text_.size()) - at_);
      expect(take("'"));
    } else if (take("\"")) {
      while (!stopped() && !sees("\"")) read_expansion_or_letter(simple);
      expect(take("\""));
    } else {
      return read_expansion_or_letter(simple);
    }
    command_.has_stray_quote = command_.has_stray_quote || (is_inside_word && contains(since(start), "\n"));
  }

  /// From an opening bracket to its partner.
  void read_up_to(SimpleCommand& simple, char closer) {
    const Nested nested(*this);
    for (advance(1); !stopped() && peek() != closer;)
      closer == ')' && sees("(") ? read_up_to(simple, ')') : read_quotes_or_letter(simple);
    expect(take({&closer, 1}));
  }

  void read_expansion_or_letter(SimpleCommand& simple) {
    if (sees("$((") || sees("$[")) {
      advance(1);
      sees("[") ? read_arithmetic(simple, '[', ']') : read_arithmetic(simple, '(', ')');
    } else if (take("$(")) {
      read_subshell(true);
      expect(take(")"));
    } else if (take("`")) {
      const std::size_t start = at_;
      while (!stopped() && !sees("`")) advance(sees("\\") ? 2 : 1);
      within(start, at_, [&] { read_subshell(true); });
      expect(take("`"));
    } else if (sees("${")) {
      read_braced_parameter(simple);
    } else if (sees("$") && (is_name_letter(peek(1)) || is_one_of(peek(1), "@*#?$!-"))) {
      const std::string_view rest = text_.substr(at_ + 1);
      simple.parameters.push_back(
          {is_digit(peek(1)) || !is_name_letter(peek(1)) ? rest.substr(0, 1) : leading_name(rest)});
      advance(1 + simple.parameters.back().name.size());
    } else {
      advance(sees("\\") ? 2 : 1);
    }
  }

  void read_braced_parameter(SimpleCommand& simple) {
    std::string_view rest = text_.substr(at_ + 2);
    if (is_one_of(peek(2), "#!") && peek(3) != '}') rest.remove_prefix(1);
    const std::string_view name = leading_name(rest).empty() ? rest.substr(0, 1) : leading_name(rest);
    rest.remove_prefix(name.size());
    if (rest.starts_with(':')) rest.remove_prefix(1);
    simple.parameters.push_back({.name = name,
                                 .has_default = !rest.empty() && is_one_of(rest[0], "-=+"),
                                 .writes = rest.starts_with('=')});
    advance(1);
    read_up_to(simple, '}');
  }

  void read_arithmetic(SimpleCommand& simple, char opener, char closer) {
    const Nested nested(*this);
    const std::size_t known = simple.parameters.size();
    int open = 0;
    do {
      open += peek() == opener ? 1 : peek() == closer ? -1 : 0;
      const std::string_view name = leading_name(text_.substr(at_));
      if (name.empty()) {
        read_expansion_or_letter(simple);
        continue;
      }
      const std::string_view before = text_.substr(0, at_);
      advance(name.size());
      if (is_digit(name[0]) || before.ends_with('#')) continue;
      const std::string_view after = trim(text_.substr(at_, 8));
      const bool is_set = after.starts_with('=') && !after.starts_with("==");
      const bool is_changed = before.ends_with("++") || before.ends_with("--") || after.starts_with("++") ||
                              after.starts_with("--") ||
                              (after.size() > 1 && after[1] == '=' && is_one_of(after[0], "+-*/%&|^"));
      simple.parameters.push_back({.name = name, .reads = !is_set, .writes = is_set || is_changed});
    } while (open > 0 && !stopped());
    expect(open == 0);
    for (Parameter& parameter : std::span(simple.parameters).subspan(known)) parameter.in_arithmetic = true;
  }

  std::string_view text_;
  std::size_t at_;
  std::size_t last_;  ///< where the last token ended
  ShellCommand command_;
  SimpleCommand context_;            ///< what each command here starts from
  std::vector<Document> documents_;  ///< that begin after this line
  int depth_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

ShellCommand read_shell_command(std::string_view text, std::size_t start) {
  return ShellReader(text, start).read();
}

std::optional<std::string> literal(std::string_view word) {
  std::string value;
  char quote = '\0';
  for (std::size_t at = 0; at < word.size(); ++at) {
    const char letter = word[at];
    if (letter == quote) {
      quote = '\0';
    } else if (quote == '\0' && (letter == '\'' || letter == '"')) {
      quote = letter;
    } else if (quote != '\'' && letter == '\\' && at + 1 < word.size()) {
      if (quote != '\0' && !is_one_of(word[at + 1], "$`\"\\\n")) value += letter;
      if (word[++at] != '\n') value += word[at];
    } else if ((quote != '\'' && is_one_of(letter, "$`")) ||
               (quote == '\0' && word.size() > 2 && is_one_of(letter, "[{(")) ||
               (quote == '\0' && (is_one_of(letter, "*?") || (letter == '~' && at == 0)))) {
      return std::nullopt;
    } else {
      value += letter;
    }
  }
  return value;
}

std::string_view assigned_name(std::string_view word) {
  const std::string_view name = leading_name(word);
  std::string_view rest = word.substr(name.size());
  if (rest.starts_with('[')) rest.remove_prefix(std::min(rest.find(']'), rest.size() - 1) + 1);
  return !name.empty() && !is_digit(name[0]) && (rest.starts_with('=') || rest.starts_with("+=")) ? name : "";
}

}  // namespace gpuseat::sources
