// Finds the table's programs in a command. Only its own executables and their flags are known for sure.
// The rest, and all that scripts say, is a guess, which never shows a rank more GPUs.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <bitset>
#include <deque>

#include "os/descriptor.h"
#include "os/files.h"
#include "programs/escapes.h"
#include "programs/wrappers.h"

namespace gpuseat::programs {
namespace {

constexpr int kMostScripts = 8;
constexpr int kMostPathsTried = 64;
constexpr std::size_t kLargestScript = os::kMebibyte;
constexpr unsigned kWidensMask = kPicksByRank | kPicksInTurn | kIdleLeader;

enum class Evidence {
  kGuess,    ///< it may never run
  kScript,   ///< a script that the command runs has it outside any branch
  kCommand,  ///< the command itself has it
};

struct Text {
  std::string content;
  bool is_python = false;
  Evidence evidence = Evidence::kGuess;
  std::string directory;  ///< where `cd` has led, with a slash at its end
  std::string file;       ///< empty for an argument
};

bool value_fits(std::string_view entry, std::string_view word) {
  if (entry == ">1") return to_int(word) > 1;
  return entry.starts_with('!') ? word != entry.substr(1) : fits_entry(entry, word);
}

bool has_flag(WordSpan command, std::string_view entry) {
  const std::string_view flag = entry.substr(0, entry.find('+'));
  for (std::size_t at = 1; at < command.size(); ++at) {
    const std::string_view word = command[at];
    if (entry == "$") {
      if (word.starts_with('$') && (!command[at - 1].starts_with('-') || contains(command[at - 1], "=")))
        return true;
      continue;
    }
    const std::size_t equals = word.starts_with("--") ? word.find('=') : std::string_view::npos;
    if (!fits_entry(flag, word.substr(0, equals))) continue;
    if (flag == entry) return true;
    const Strings wanted = split(entry.substr(flag.size() + 1), '+');
    Strings values;
    if (equals != std::string_view::npos) values.emplace_back(word.substr(equals + 1));
    for (std::size_t next = at + 1; next < command.size() && !command[next].starts_with('-'); ++next)
      values.push_back(command[next]);
    // Only a value with a name, as in `-k on g 4`, may stand anywhere among them.
    if (wanted.size() == 1) values.resize(std::min<std::size_t>(values.size(), 1));
    const auto is_wanted = [](auto& value, auto& one) { return value_fits(one, value); };
    if (std::search(values.begin(), values.end(), wanted.begin(), wanted.end(), is_wanted) != values.end())
      return true;
  }
  return false;
}

/// "devices=1" is not in "devices=16".
bool mentions(std::string_view code, std::string_view list) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  return any_entry(list, [&](std::string_view part) {
    for (std::size_t at = code.find(part); at != std::string_view::npos; at = code.find(part, at + 1)) {
      const std::size_t end = at + part.size();
      if (end == code.size() || !is_digit(part.back()) || !is_digit(code[end])) return true;
    }
    return false;
  });
}

/// Empty for what is no script, which costs a program only its first two bytes.
std::string script_at(const std::string& path, bool by_its_name) {
  const auto status = os::file_status(path);
  if (!status || !S_ISREG(status->st_mode)) return "";
  const os::Descriptor file = os::Descriptor::open(path, O_RDONLY);
  std::string start(2, '\0');
  if (!by_its_name && (::pread(file.get(), start.data(), start.size(), 0) != 2 || start != "#!")) return "";
  return without_bom_and_cr(file.read_all(kLargestScript).value_or(""));
}

std::string path_from(const std::string& directory, const std::string& path) {
  return path.starts_with('/') ? path : directory + path;
}

/// The rows of the table, by the letters that their commands can begin and end with. A script has thousands
/// of words, and this spares comparing each with every row.
class RowIndex {
 public:
  using RowSet = std::bitset<128>;

  RowIndex() {
    for (std::size_t row = 0; row < table().size(); ++row) {
      any_entry(table()[row].commands, [&](std::string_view entry) {
        first_.at(slot(entry.front())).set(row);
        last_.at(slot(entry.back())).set(row);
        return false;
      });
    }
  }

  [[nodiscard]] RowSet may_fit(std::string_view name) const {
    if (name.empty()) return {};
    return (first_.at(slot(name.front())) | first_['*']) & (last_.at(slot(name.back())) | last_['*']);
  }

 private:
  static std::size_t slot(unsigned char letter) { return letter % 128; }

  std::array<RowSet, 128> first_;
  std::array<RowSet, 128> last_;
};

class Recogniser {
 public:
  Recogniser(const Strings& named, std::string_view search_path)
      : is_told_(!named.empty()), search_path_(search_path) {
    for (const std::string& name : named) {
      const auto row =
          std::ranges::find_if(table(), [&](const ProgramRow& one) { return lower(one.name) == name; });
      if (row != table().end()) add(*row, true);
    }
  }

  Requirements read(const Strings& command) {
    look_at(command, {}, Evidence::kCommand);
    // Reading a text may add more.
    for (; !texts_.empty(); texts_.pop_front())
      texts_.front().is_python ? read_python(texts_.front()) : read_shell(texts_.front());
    return std::move(needs_);
  }

 private:
  void add(const ProgramRow& row, bool known) {
    const bool is_barred = !known && (row.traits & kWidensMask) != 0;
    if (is_barred) needs_.may_pick_gpu = &row;
    needs_.traits |= row.traits & ~(known ? 0U : kWidensMask | kStartsRanks);
    intern(needs_.rows, &row);
  }

  void add(Escape escape, const Text& within, Evidence evidence) {
    // A script may have worked the value out from the seat's mask.
    const bool is_computed = !within.file.empty() && contains(join(escape.devices, ","), "$");
    escape.certain = escape.certain && evidence != Evidence::kGuess && !is_computed;
    if (!within.file.empty()) escape.cause = sformat("in {}, {}", quoted(within.file), escape.cause);
    needs_.escapes.push_back(std::move(escape));
  }

  void read_shell(Text& text) {
    // The lines of a here document are not the shell's.
    const bool has_document = contains(text.content, "<<");
    for (const auto& [command, conditional] : shell_commands(text.content)) {
      const bool is_doubtful = has_document || (conditional && text.evidence == Evidence::kScript);
      look_at(command, text, is_doubtful ? Evidence::kGuess : text.evidence);
      if (command.size() == 2 && is_listed("cd pushd", command[0]))
        text.directory = path_from(text.directory, command[1]) + "/";
    }
    if (has_document && !is_told_) read_imports(text.content);
  }

  void read_python(const Text& text) {
    if (is_told_) return;
    const std::string code = python_code(text.content);
    read_imports(code);
    for (std::size_t start = 0; start < code.size();) {
      const std::size_t end = std::min(code.find('\n', start), code.size());
      const std::string_view line = std::string_view(code).substr(start, end - start);
      start = end + 1;
      // A command or a variable's name is in a string.
      if (line.find_first_of("\"'") == std::string_view::npos) continue;
      const Strings found = python_words(line);
      match_rows(found, {}, false, kTakesPort);
      for (const std::string& word : found) {
        if (word.ends_with(".sh")) follow(path_from(text.directory, word), true, text, Evidence::kGuess);
      }
      read_python_mask(line, found, text);
    }
  }

  /// os.environ["CUDA_VISIBLE_DEVICES"] = "0"
  void read_python_mask(std::string_view line, const Strings& found, const Text& text) {
    if (found.size() < 3 || found[0] != "os.environ" || !found[2].starts_with('=') || found[2] == "==")
      return;
    const std::string_view value = trim(line.substr(line.find('=') + 1));
    const bool is_literal = value.size() >= 2 && value.find_first_of("\"'") == 0 &&
                            value.find_first_of("\"'", 1) == value.size() - 1;
    if (auto escape = mask_escape(found[1], is_literal ? value.substr(1, value.size() - 2) : value))
      add(*escape, text, is_literal && line.starts_with("os.") ? text.evidence : Evidence::kGuess);
  }

  void read_imports(const std::string& code) {
    Strings packages;
    for (const std::string& line : split(replaced(code, ";", "\n"), '\n')) {
      if (!line.starts_with("import ") && !line.starts_with("from ")) continue;
      const Strings found = python_words(line);
      for (int at = 1; at < length(found) && found[at] != "import"; ++at)
        packages.push_back(found[at].substr(0, found[at].find('.')));
    }
    const auto imported = [&](std::string_view package) { return holds(packages, std::string(package)); };
    const auto shows = [&](std::string_view list) { return list.empty() || mentions(code, list); };
    for (const ProgramRow& row : table()) {
      if (any_entry(row.imports, imported) && shows(row.mentions) && shows(row.also) &&
          !mentions(code, row.unless))
        add(row, false);
    }
  }

  void look_at(const Strings& command, const Text& within, Evidence evidence) {
    const Executables found = executables_in(command);
    for (Escape& escape : escapes_in(command)) add(std::move(escape), within, evidence);
    if (std::ranges::any_of(command, [](const std::string& word) { return contains(word, "_BIND="); }))
      needs_.traits |= kSetsBinds;
    const int last = found.positions.empty() ? -1 : found.positions.back();
    const bool runs_text = found.last == Executables::kShellText || found.last == Executables::kPythonText;
    if (runs_text) {
      texts_.push_back(
          {command[last], found.last == Executables::kPythonText, evidence, within.directory, within.file});
    }
    if (is_told_) return;
    match_rows(command, found.positions, evidence == Evidence::kCommand);
    for (int at = 0; at < length(command); ++at) {
      const std::string& word = command[at];
      if (at == last) {
        if (!runs_text) follow_executable(word, found.last, within, evidence);
      } else if (word.find_first_of(" \t\n") != std::string::npos) {
        // A program that is not known may run it, as ssh does.
        if (evidence == Evidence::kCommand)
          texts_.push_back({word, false, Evidence::kGuess, within.directory, within.file});
      } else if (is_listed("*.py *.sh", word)) {
        follow(path_from(within.directory, word), true, within, Evidence::kGuess);
      }
    }
  }

  /// A word that is no executable may be any argument, so it counts only with its flags, or where being wrong
  /// costs nothing. `ignored` are traits that the words cannot show.
  void match_rows(const Strings& command, const Ints& executables, bool known, unsigned ignored = 0) {
    const unsigned before = std::exchange(needs_.traits, 0);
    for (int at = 0; at < length(command); ++at) {
      const WordSpan rest = WordSpan(command).subspan(at);
      const std::string_view name = without_directory(command[at]);
      const bool runs = holds(executables, at);
      const RowIndex::RowSet may_fit = index_.may_fit(name);
      for (std::size_t number = 0; number < rows_.size(); ++number) {
        if (!may_fit[number]) continue;
        const ProgramRow& row = rows_[number];
        const bool counts_anywhere =
            row.flags.empty() ? (row.traits & kCountsAnywhere) != 0 : row.commands != "*";
        if (!(runs || counts_anywhere) || !is_listed(row.commands, name) || is_listed(row.except, name))
          continue;
        const auto is_given = [&](std::string_view flag) {
          return has_flag((row.traits & kRunsScript) != 0 ? before_script(rest) : rest, flag);
        };
        // mdrun is a subcommand.
        const bool is_started =
            runs || (name == "mdrun" && !executables.empty() && executables.back() + 1 == at);
        if (row.flags.empty() || any_entry(row.flags, is_given))
          add(row, known && is_started && (row.traits & kGuess) == 0);
      }
    }
    count_thread_ranks(command);
    needs_.traits = (needs_.traits & ~ignored) | before;
  }

  /// For each mdrun by itself, since one script may minimise and then simulate.
  void count_thread_ranks(const Strings& command) {
    if (needs_.has(kPmeOnGpu)) needs_.traits &= needs_.has(kThreadRanks) ? ~kThreadRanks : ~kPmeOnGpu;
    const int flag = position<std::string>(command, "-ntmpi");
    if (flag < 0 || flag + 1 == length(command)) return;
    needs_.traits &= ~(kThreadRanks | kPmeOnGpu);
    const auto count = to_int(command[flag + 1]);
    if (count > 0) needs_.thread_ranks = std::max(needs_.thread_ranks, *count);
    if (count.value_or(0) < 1) needs_.traits |= kOwnThreads;
  }

  void follow_executable(const std::string& word, Executables::Last kind, const Text& within,
                         Evidence evidence) {
    const bool is_module = kind == Executables::kPythonModule;
    std::string path = path_from(within.directory, is_module ? replaced(word, ".", "/") + ".py" : word);
    const bool by_name = kind != Executables::kProgram || is_listed("*.py *.sh", word);
    if (!by_name && !contains(word, "/")) {
      // Sites install programs in containers as small scripts on PATH.
      if (evidence != Evidence::kCommand || is_listed("cd export echo true", word)) return;
      path = os::find_program(word, search_path_).value_or("");
    }
    follow(path, by_name, within, std::min(evidence, Evidence::kScript), kind == Executables::kPythonScript);
  }

  void follow(const std::string& path, bool by_name, const Text& within, Evidence evidence,
              bool is_python = false) {
    if (path.empty() || scripts_ >= kMostScripts || length(paths_) >= kMostPathsTried || holds(paths_, path))
      return;
    paths_.push_back(path);
    std::string content = script_at(path, by_name);
    if (content.empty()) return;
    ++scripts_;
    const std::string_view first_line = std::string_view(content).substr(0, content.find('\n'));
    is_python = is_python || path.ends_with(".py") ||
                (first_line.starts_with("#!") && contains(first_line, "python"));
    texts_.push_back({std::move(content), is_python, evidence, within.directory, path});
  }

  std::span<const ProgramRow> rows_ = table();
  RowIndex index_;
  bool is_told_;
  std::string_view search_path_;
  Requirements needs_;
  std::deque<Text> texts_;
  Strings paths_;
  int scripts_ = 0;
};

}  // namespace

Requirements recognise(const Strings& command, const Strings& named, std::string_view search_path) {
  return Recogniser(named, search_path).read(command);
}

}  // namespace gpuseat::programs
