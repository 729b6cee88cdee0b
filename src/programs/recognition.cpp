// Finds the table's programs in a command. This is no parser of shell or Python: it looks for words.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <map>

#include "base/lists.h"
#include "os/descriptor.h"
#include "os/files.h"
#include "programs/programs.h"

namespace gpuseat::programs {
namespace {

constexpr int kMostScripts = 8;
constexpr std::size_t kLargestScript = os::kMebibyte;

using Letters = std::array<bool, 256>;

constexpr Letters letters_of(std::string_view text) {
  Letters letters{};
  for (const unsigned char letter : text) letters[letter] = true;
  return letters;
}

constexpr Letters kBetweenCommands = letters_of("\n;|&");
constexpr Letters kBetweenWords = letters_of(" \t\r\"'`,()[]");

template <typename Test>
bool any_entry(std::string_view list, Test test) {
  while (!list.empty()) {
    const std::size_t end = std::min(list.find(' '), list.size());
    if (test(list.substr(0, end))) return true;
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return false;
}

bool fits(std::string_view entry, std::string_view word) {
  if (entry == ">1") return to_int(word) > 1;
  if (entry == "$") return word.starts_with('$');
  return entry.ends_with('*') ? word.starts_with(entry.substr(0, entry.size() - 1)) : word == entry;
}

std::string_view without_directory(std::string_view word) { return word.substr(word.rfind('/') + 1); }

bool has_flag(std::span<const std::string> command, std::string_view entry) {
  const std::size_t plus = entry.find('+');
  for (std::size_t i = 1; i < command.size(); ++i) {
    if (!fits(entry.substr(0, plus), command[i])) continue;
    if (entry == "$" && command[i - 1].starts_with('-')) continue;
    if (plus == std::string_view::npos) return true;
    if (i + 1 < command.size() && fits(entry.substr(plus + 1), command[i + 1])) return true;
  }
  return false;
}

/// The commands of a text, as words, without comments, redirections and the braces of ${NAME}.
std::vector<Strings> commands_in(std::string_view text) {
  std::vector<Strings> commands(1);
  std::string word;
  bool skipping = false;
  const std::string joined = replaced(replaced(std::string(text), "\\\r\n", " "), "\\\n", " ") + "\n";
  for (const char letter : joined) {
    skipping = letter != '\n' && (skipping || (letter == '#' && word.empty()));
    const bool ends_command = kBetweenCommands[static_cast<unsigned char>(letter)];
    if (skipping || letter == '{' || letter == '}') continue;
    if (!ends_command && !kBetweenWords[static_cast<unsigned char>(letter)]) {
      word += letter;
      continue;
    }
    if (!word.empty()) commands.back().push_back(std::exchange(word, {}));
    if (ends_command && !commands.back().empty()) commands.emplace_back();
  }
  for (Strings& command : commands) {
    const auto redirects = [](const std::string& one) { return one.find_first_of("<>") < 2; };
    command.erase(std::ranges::find_if(command, redirects), command.end());
  }
  return commands;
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

class Recogniser {
 public:
  Recogniser() {
    for (const Program& row : table()) {
      for (const std::string& entry : words(row.commands))
        commands_.emplace(entry[0], std::pair(entry, &row));
    }
  }

  Needs read(const Strings& command) {
    look_at(command);
    for (const std::string& word : command) {
      if (word.find_first_of(" \t\n") != std::string::npos) texts_.push_back(word);
    }
    // Reading a text may add more.
    while (!texts_.empty()) {
      for (const std::string& text : std::exchange(texts_, {})) read_text(text);
    }
    return needs_;
  }

  void add(const Program& row) {
    needs_.traits |= row.traits;
    intern(needs_.rows, &row);
  }

 private:
  void read_text(const std::string& text) {
    Strings packages;
    for (const Strings& command : commands_in(text)) {
      if (command.empty()) continue;
      if (command[0] != "import" && command[0] != "from") {
        look_at(command);
        continue;
      }
      for (int i = 1; i < length(command) && command[i] != "import"; ++i)
        packages.push_back(command[i].substr(0, command[i].find('.')));
    }
    const auto imported = [&](std::string_view package) { return holds(packages, std::string(package)); };
    const auto mentioned = [&](std::string_view part) { return contains(text, part); };
    for (const Program& row : table()) {
      if (any_entry(row.imports, imported) && (row.mentions.empty() || any_entry(row.mentions, mentioned)) &&
          !any_entry(row.unless, mentioned)) {
        add(row);
      }
    }
  }

  void look_at(const Strings& command) {
    const unsigned before = std::exchange(needs_.traits, 0);
    for (int i = 0; i < length(command); ++i) {
      const std::span<const std::string> rest(command.begin() + i, command.end());
      const std::string name(without_directory(command[i]));
      const auto is_given = [&](std::string_view flag) { return has_flag(rest, flag); };
      for (auto [at, end] = commands_.equal_range(name[0]); at != end; ++at) {
        const auto& [entry, row] = at->second;
        if (fits(entry, name) && (row->flags.empty() || any_entry(row->flags, is_given))) add(*row);
      }
      follow(command, i);
    }
    count_thread_ranks(command);
    needs_.traits |= before;
  }

  void count_thread_ranks(const Strings& command) {
    const int flag = position<std::string>(command, "-ntmpi");
    if (flag < 0 || flag + 1 == length(command)) return;
    needs_.traits &= ~kThreadRanks;
    const auto count = to_int(command[flag + 1]);
    if (count > 0) needs_.thread_ranks = std::max(needs_.thread_ranks, *count);
    if (count.value_or(0) < 1) needs_.traits |= kOwnThreads;
  }

  /// Queues the script that a word names, if it does.
  void follow(const Strings& command, int at) {
    const std::string& word = command[at];
    const std::string_view before = at == 0 ? "" : without_directory(command[at - 1]);
    const bool module = before == "-m" && at > 1 && contains(command[at - 2], "python");
    const bool by_name = module || word.ends_with(".py") || word.ends_with(".sh") ||
                         ((before == "bash" || before == "sh") && !word.starts_with('-'));
    if (!by_name && !((at == 0 || before == "exec") && contains(word, "/"))) return;
    const std::string path = module ? replaced(word, ".", "/") + ".py" : word;
    if (length(paths_) >= kMostScripts || holds(paths_, path)) return;
    paths_.push_back(path);
    if (std::string text = script_at(path, by_name); !text.empty()) texts_.push_back(std::move(text));
  }

  /// By their first letters, since every word of a long script is looked up.
  std::multimap<char, std::pair<std::string, const Program*>> commands_;
  Needs needs_;
  Strings texts_;
  Strings paths_;
};

}  // namespace

Needs recognise(const Strings& command, const Strings& named) {
  Recogniser recogniser;
  for (const std::string& name : named) {
    const auto row =
        std::ranges::find_if(table(), [&](const Program& one) { return lower(one.name) == name; });
    if (row != table().end()) recogniser.add(*row);
  }
  return recogniser.read(named.empty() ? command : Strings());
}

}  // namespace gpuseat::programs
