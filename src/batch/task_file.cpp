#include "batch/task_file.h"

#include <array>
#include <map>

#include "base/lists.h"
#include "batch/mpi.h"

namespace gpuseat::batch {
namespace {

constexpr std::size_t kLongestCommand = 128 * 1024 - 1;  // the kernel's limit on one argument
constexpr std::size_t kMostText = std::size_t{2} << 30U;

constexpr auto kSetupWords = std::to_array<std::string_view>(
    {"cd", "pushd", "popd", "export", "unset", "set", "shopt", "source", ".", "module", "ml", "ulimit",
     "umask", "declare", "readonly", "alias", "trap", "deactivate"});
constexpr auto kIdleWords = std::to_array<std::string_view>({"[", "[[", "test", "echo", "true", ":", "exit"});
constexpr auto kFileWords = std::to_array<std::string_view>({"cp", "mv", "rm", "ln", "mkdir", "tar", "cat"});
constexpr auto kShells = std::to_array<std::string_view>({"sh", "bash", "dash", "zsh", "ksh"});

bool is_among(std::span<const std::string_view> list, std::string_view word) {
  return std::ranges::find(list, word) != list.end();
}

/// What follows a word at the start of a text, in any letter case.
std::optional<std::string_view> after_word(std::string_view text, std::string_view word) {
  if (lower(text.substr(0, word.size())) != word) return std::nullopt;
  if (text.size() == word.size()) return "";
  if (text[word.size()] != ' ' && text[word.size()] != '\t') return std::nullopt;
  return text.substr(word.size() + 1);
}

class TaskFileReader {
 public:
  TaskFileReader(std::string_view text, const std::string& source) : text_(text), source_(source) {}

  TaskFile read() {
    file_.commands.reserve(text_.size());
    if (is_script_) read_interpreter();
    for (std::size_t start = 0; start < text_.size() && !exited_; start = command_.end) {
      read_shell_command(text_, start, command_);
      const std::string_view lines = text_.substr(start, command_.end - start);
      line_start_ = start;
      command_.text.empty() ? take_comment(command_.comment) : take_command(trim(lines));
    }
    // With nothing to set up, a file that is sourced is the work itself.
    for (const std::string_view line : unused_sources_) add_task(line, {}, last_used_);
    if (!is_script_ && last_used_.setup_size > 0) {
      file_.notes.push_back(sformat(
          "{} only sets up the shell, so it is no task: lines like it run before each task below them",
          first_setup_));
    }
    return std::move(file_);
  }

 private:
  [[nodiscard]] std::string here() {
    line_ += static_cast<int>(std::count(text_.begin() + counted_to_, text_.begin() + line_start_, '\n'));
    counted_to_ = line_start_;
    return sformat("line {} of {}", line_, source_);
  }

  void warn(const char* id, std::string_view what, const char* remedy) {
    if (std::ranges::count(file_.warnings, id, &Warning::id) == 0)
      file_.warnings.push_back({id, sformat("{} {}", here(), what), remedy});
  }

  void read_interpreter() {
    for (const std::string& word : words(text_.substr(2, text_.find('\n') - 2))) {
      const std::string name = word.substr(word.rfind('/') + 1);
      if (name == "env" || word.starts_with('-')) continue;
      if (!is_among(kShells, name)) {
        throw Error(
            sformat("{} is a script for {}, so its lines cannot be run one by one", source_, quoted(name)),
            "name a file of shell commands, or run it as the program of --grid, --table or --each");
      }
      // Scripts that name sh are often tried only where that is bash.
      if (name != "sh" && name != "bash") file_.shell = word;
      return;
    }
  }

  /// "gpuseat gpus=2", but no sentence that begins with that word.
  std::optional<Needs> needs_in(std::string_view comment) {
    const auto rest = after_word(trim(comment), "gpuseat");
    if (!rest || (!rest->empty() && !contains(words(*rest).front(), "="))) return std::nullopt;
    return parse_needs(*rest, here());
  }

  void take_comment(std::string_view comment) {
    if (const auto needs = needs_in(comment)) usual_ = *needs;
    if (!comment.starts_with("DISBATCH")) return;
    const std::string_view directive = after_word(comment, "disbatch").value_or("");
    if (!std::exchange(is_disbatch_, true)) prepare_for_disbatch();
    if (const auto prefix = after_word(directive, "prefix")) {
      prefix_ = *prefix;
    } else if (const auto suffix = after_word(directive, "suffix")) {
      suffix_ = *suffix;
    } else if (const auto barrier = after_word(directive, "barrier")) {
      file_.barriers.push_back({length(file_.tasks), upper(trim(*barrier)) == "CHECK"});
    } else if (const auto repeat = after_word(directive, "repeat")) {
      take_repeat(trim(*repeat));
    } else {
      throw Error(sformat("{} has a directive that gpuseat does not carry out: {}", here(), quoted(comment)),
                  "it knows PREFIX, SUFFIX, REPEAT and BARRIER; run what this one does from the job script");
    }
  }

  void prepare_for_disbatch() {
    const Strings known{"DISBATCH_REPEAT_INDEX", "DISBATCH_TASKID", "DISBATCH_JOBID", "DISBATCH_NAMETASKS"};
    for (std::size_t at = 0; (at = text_.find("DISBATCH_", at)) != std::string_view::npos; ++at) {
      const std::string name(
          text_.substr(at, text_.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", at) - at));
      if (!holds(known, name)) {
        throw Error(sformat("{} uses {}, which gpuseat does not set", source_, name),
                    "use " + join(known, ", "));
      }
    }
    variables_ =
        "export DISBATCH_TASKID=$GPUSEAT_TASK_ID DISBATCH_JOBID=${SLURM_JOB_ID:-0} DISBATCH_NAMETASKS=tasks";
  }

  void take_repeat(std::string_view rest) {
    const auto number = [&] {
      const std::string_view word = rest.substr(0, rest.find_first_of(" \t"));
      rest = trim(rest.substr(word.size()));
      if (to_int(word) >= 0) return std::int64_t{*to_int(word)};
      throw Error(sformat("{} has {} in place of a number", here(), quoted(word)),
                  "write #DISBATCH REPEAT COUNT [start FIRST] [step STEP] [COMMAND]");
    };
    const auto number_after = [&](std::string_view word, std::int64_t otherwise) {
      const auto after = after_word(rest, word);
      if (after) rest = trim(*after);
      return after ? number() : otherwise;
    };
    const std::int64_t count = number();
    const std::int64_t first = number_after("start", 0);
    const std::int64_t step = number_after("step", 1);
    if (count > kMostTasks) throw too_many();
    for (std::int64_t turn = 0; turn < count; ++turn)
      add_disbatch_task(rest, {}, sformat(" DISBATCH_REPEAT_INDEX={}", first + turn * step));
  }

  void add_disbatch_task(std::string_view line, const Needs& needs, const std::string& index) {
    const std::string text = sformat("{}{}{}", prefix_, line, suffix_);
    ShellCommand whole;
    read_shell_command(text, 0, whole);
    // Only where they are named, so that a task's text stays readable.
    const bool uses_variables = !index.empty() || contains(text, "DISBATCH_");
    add_task(uses_variables ? sformat("{}{}; {}", variables_, index, text) : text, examine(whole).over(needs),
             context_);
  }

  [[nodiscard]] bool changes_the_shell(Words simple) const {
    if (simple.empty() || is_among(kSetupWords, simple[0])) return true;
    const std::string_view second = simple.size() > 1 ? simple[1] : "";
    if (simple[0] == "eval")
      return contains(second, " hook") || contains(second, ".bash") || contains(second, " init");
    if (simple[0] == "mkdir") return is_script_ && second == "-p";
    if (simple[0] == "spack") return second == "load" || second == "env";
    return (simple[0].ends_with("conda") || simple[0].ends_with("mamba")) && second.ends_with("activate");
  }

  [[nodiscard]] bool is_setup() const {
    bool changes = false;
    for (const ShellCommand::Simple& simple : command_.simples) {
      const Words all = command_.words_of(simple);
      const bool this_changes = !simple.nested && changes_the_shell(all);
      if (!this_changes && (all.empty() || !is_among(kIdleWords, all[0])))
        return command_.defines_function && command_.text.ends_with('}');
      changes = changes || this_changes;
    }
    // In a list of tasks, `cd a; echo 1 > b` is one.
    return changes && (is_script_ || command_.simples.size() == 1 || !contains(command_.text, "echo"));
  }

  void take_setup() {
    const std::string_view text = command_.text;
    warn_of_own_mask(text, here(), file_.warnings);
    if (contains(text, "(date") || contains(text, "`date") || contains(text, "mktemp") ||
        contains(text, "$RANDOM")) {
      warn("setup-varies", "runs anew before each task, so its value differs from task to task",
           "export the value before you call gpuseat");
    }
    if (contains(text, "BASH_SOURCE"))
      warn("setup-source", "uses BASH_SOURCE, which is empty in a task", "use $0");
    if (first_setup_.empty()) first_setup_ = here();
    const auto sources = [](std::string_view word) { return word == "source" || word == "."; };
    if (std::ranges::any_of(command_.words, sources)) unused_sources_.push_back(text);
    file_.setup.append(text).push_back('\n');
    context_ = {file_.setup.size(), stable_hash(sformat("{:x} {}", context_.setup_hash, text))};
  }

  void take_command(std::string_view lines) {
    if (command_.unfinished) {
      throw Error(sformat("the command at {} never ends: a quote, a bracket or a block stays open", here()),
                  "close it; `bash -n FILE` checks a file");
    }
    const std::string_view first = command_.words.empty() ? "" : command_.words.front();
    if (command_.simples.size() == 1 && first == "wait")
      return file_.barriers.push_back({length(file_.tasks)});
    exited_ = is_script_ && command_.simples.size() == 1 && first == "exit";
    if (exited_) return;
    const Needs stated = command_.comment.empty() ? Needs() : needs_in(command_.comment).value_or(Needs());
    if (!prefix_.empty() || !suffix_.empty()) return add_disbatch_task(command_.text, stated, "");
    if (is_setup()) return take_setup();
    warn_of_script_habits();
    // In the background its status would be lost, which matters unless it is meant to stay.
    const bool drops_ampersand = command_.ends_in_background && !contains(command_.text, os::kDetachVariable);
    const std::string_view text =
        drops_ampersand ? trim(command_.text.substr(0, command_.text.size() - 1)) : command_.text;
    if (text != lines || context_.setup_size > 0)
      file_.former_hashes.emplace_back(length(file_.tasks), stable_hash(lines));
    add_task(text, examine(command_).over(stated), context_);
    unused_sources_.clear();
    last_used_ = context_;
  }

  void warn_of_script_habits() {
    if (command_.has_loop && (is_script_ || contains(command_.text, "\n"))) {
      warn("task-loop", "begins a loop, which runs as one task in one seat",
           "for a task for each turn use --grid or --each, or let the loop print its commands into `gpuseat "
           "batch -`");
    }
    if (command_.quotes_a_break && !is_script_) {
      warn("task-quote", "leaves a quote open, so the lines up to its end are one task",
           "close the quote on its line, if they are meant to be several");
    }
    if (!is_script_) return;
    for (const ShellCommand::Simple& simple : command_.simples) {
      const Words all = command_.words_of(simple);
      if (!simple.nested && !command_.has_loop && !command_.ends_in_background && changes_the_shell(all) &&
          (all.empty() || all[0] != "mkdir")) {
        warn("task-changes-shell",
             "both changes the shell and runs a program, and the change will not reach later lines",
             "give the change a line of its own, or put the line in parentheses");
      }
      if (command_.simples.size() == 1 && !all.empty() && is_among(kFileWords, all[0]) &&
          file_.barriers.empty() && !contains(text_.substr(command_.end, 8), "wait")) {
        warn("task-order", "works on files while the lines around it run at the same time",
             "put a line with `wait` wherever later lines need the earlier ones to have ended");
      }
    }
  }

  Needs examine(const ShellCommand& command) {
    Needs needs;
    if (contains(command.text, "_VISIBLE_DEVICES=") || contains(command.text, "_MASK="))
      warn_of_own_mask(command.text, here(), file_.warnings);
    if (!contains(command.text, "mpi") && !contains(command.text, "srun")) return needs;
    for (const ShellCommand::Simple& simple : command.simples) {
      const Needs launched = launcher_needs(command.words_of(simple), here(), file_.warnings);
      needs.ranks = std::max(needs.ranks, launched.ranks);
      needs.starts_ranks = needs.starts_ranks || launched.starts_ranks;
    }
    return needs;
  }

  [[nodiscard]] Error too_many() const {
    return {sformat("{} has more than {} tasks, or 2 GiB of them", source_, kMostTasks), "split it"};
  }

  void add_task(std::string_view text, const Needs& needs, TaskFile::Context context) {
    if (length(file_.tasks) == kMostTasks || file_.commands.size() > kMostText) throw too_many();
    if (text.size() + context.setup_size > kLongestCommand)
      throw Error(sformat("the task at {} is longer than 128 KiB", here()), "move it into a script");
    context.needs = needs.over(usual_);
    const auto [known, added] =
        contexts_.try_emplace({context.setup_size, context.needs}, file_.contexts.size());
    if (added) file_.contexts.push_back(context);
    file_.tasks.push_back({static_cast<std::uint32_t>(file_.commands.size()),
                           static_cast<std::uint32_t>(text.size()), known->second});
    file_.commands += text;
  }

  std::string_view text_;
  const std::string& source_;
  bool is_script_ = text_.starts_with("#!");
  bool is_disbatch_ = false;
  bool exited_ = false;
  ShellCommand command_;
  std::size_t line_start_ = 0;
  std::size_t counted_to_ = 0;
  int line_ = 1;
  TaskFile file_;
  TaskFile::Context context_;
  TaskFile::Context last_used_;
  std::map<std::pair<std::size_t, Needs>, std::uint32_t> contexts_;
  Needs usual_;
  std::string first_setup_;
  std::vector<std::string_view> unused_sources_;
  std::string_view prefix_;
  std::string_view suffix_;
  std::string_view variables_;
};

}  // namespace

TaskFile parse_task_file(std::string_view text, const std::string& source) {
  return TaskFileReader(text, source).read();
}

}  // namespace gpuseat::batch
