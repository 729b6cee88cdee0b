#include "sources/task_file.h"

#include <deque>
#include <map>

#include "base/lists.h"
#include "os/process_list.h"
#include "sources/line_pattern.h"
#include "sources/list_rules.h"
#include "sources/mpi.h"
#include "sources/task_script.h"

namespace gpuseat::sources {
namespace {

/// The kernel takes 128 KiB for an argument or a variable, and the task's script adds some lines of its own.
constexpr std::size_t kLongestCommand = 120 * 1024;
constexpr std::size_t kMostText = std::size_t{2} << 30U;
constexpr std::size_t kLongestSetup = 96 * 1024;

/// Whether it is there for its effect on the shell. That is part of the keys of the tasks below it, and so of
/// the journal's format. ListRules says whether it is allowed.
bool is_setup(const ShellCommand& command, bool is_script) {
  bool changes = !command.functions.empty();
  int commands = 0;
  bool echoes = false;
  for (const SimpleCommand& simple : command.simples) {
    if (simple.in_substitution || !simple.function.empty()) continue;
    const std::string name = command_name(simple);
    const Effect effect = effect_of(simple);
    const bool makes_directory =
        is_script && name == "mkdir" && simple.words.size() > 1 && simple.words[1] == "-p";
    const bool this_changes =
        !simple.in_subshell &&
        (makes_directory || holds<std::string>({"declare", "readonly", "alias", "trap"}, name) ||
         holds({Effect::kAssignment, Effect::kExport, Effect::kDirectory, Effect::kEnvironment,
                Effect::kSetting},
               effect));
    if (!this_changes && !holds<std::string>({"[", "[[", "test", "echo", "true", ":", "exit"}, name))
      return false;
    changes = changes || this_changes;
    echoes = echoes || (name == "echo" && !simple.follows_or);
    ++commands;
  }
  // In a list of tasks, `cd a; echo 1 > b` is one.
  return changes && !command.ends_in_background && (commands == 1 || !echoes);
}

bool stops_at_failure(std::string_view option) {
  return option == "errexit" || (option.starts_with('-') && contains(option, "e"));
}

/// The first run in a text, as a script would give it to `gpuseat add`.
std::optional<std::string> handed_over(std::string_view text) {
  const Strings chores = words("mkdir rm mv cp ln cat touch echo printf kill sed seq tee tail");
  for (std::size_t start = 0; start < text.size();) {
    const ShellCommand command = read_shell_command(text, start);
    start = command.end;
    for (const SimpleCommand& simple : command.simples) {
      if (simple.in_substitution || effect_of(simple) != Effect::kProgram || simple.words.empty() ||
          holds(chores, command_name(simple)))
        continue;
      if (simple.pipeline != simple.text || !simple.redirections.empty()) {
        // In double quotes, so that the script's variables are filled in.
        return sformat(R"(gpuseat add -- bash -c "{}")",
                       replaced(replaced(std::string(simple.pipeline), "\\", "\\\\"), "\"", "\\\""));
      }
      const auto program = static_cast<std::size_t>(simple.words[0].data() - simple.text.data());
      return sformat("{}gpuseat add -- {}", simple.text.substr(0, program), simple.text.substr(program));
    }
  }
  return std::nullopt;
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
  TaskFileReader(std::string_view text, const std::string& source, const Environment& env, const Needs& usual)
      : text_(text), source_(source), env_(env), for_all_(usual) {}

  TaskFile read() {
    file_.commands.reserve(text_.size());
    if (is_script_) read_interpreter();
    for (std::size_t start = 0; start < text_.size(); start = command_.end) {
      line_ += static_cast<int>(std::count(text_.begin() + line_start_, text_.begin() + start, '\n'));
      line_start_ = start;
      if (take_matching_line()) continue;
      pattern_.reset();
      command_ = read_shell_command(text_, start);
      command_.text.empty() ? take_comment(command_.comment)
                            : take_command(trim(text_.substr(start, command_.end - start)));
    }
    if (unused_setup_) refuse(*unused_setup_);
    if (first_foreground_ && !has_background_) refuse(*first_foreground_, true);
    if (file_.refusal && (keeps_order_ || has_loop_)) {
      file_.refusal = {
          file_.refusal->cause(),
          sformat("{}. Or keep the file a script, and hand each run over, as in: {}", file_.refusal->remedy(),
                  handed_over(text_.substr(refused_at_))
                      .value_or(handed_over(text_).value_or("gpuseat add -- ./app")))};
    }
    return std::move(file_);
  }

 private:
  [[nodiscard]] std::string here() const { return sformat("line {} of {}", line_, source_); }
  [[nodiscard]] Error at_line(const Error& error) const {
    return {sformat("{} {}", here(), error.cause()), error.remedy()};
  }

  void refuse(const Error& error, bool is_about_order = false) {
    if (file_.refusal) return;
    file_.refusal = error;
    refused_at_ = is_about_order ? 0 : line_start_;
  }

  void check(const std::function<void()>& rule) {
    try {
      if (!file_.refusal) rule();
    } catch (const Error& error) {
      refuse(at_line(error));
    }
  }

  [[nodiscard]] bool is_last_command() const {
    for (std::size_t at = command_.end; (at = text_.find_first_not_of(" \t\n", at)) != std::string_view::npos;
         at = text_.find('\n', at)) {
      if (text_[at] != '#' || text_.substr(at).starts_with("#DISBATCH")) return false;
    }
    return true;
  }

  void read_interpreter() {
    for (const std::string& word : words(text_.substr(2, text_.find('\n') - 2))) {
      const std::string name = word.substr(word.rfind('/') + 1);
      if (name == "env" || word.starts_with('-')) continue;
      if (!is_posix_shell(name)) {
        throw Error(
            sformat("{} is a script for {}, so its lines cannot be run one by one", source_, quoted(name)),
            "let it call `gpuseat add` for each run, or run it as the program of --grid, --table or --each");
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
      add_barrier(upper(trim(*barrier)) == "CHECK");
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
    for (const std::string& name : known) env_.set(name, "");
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
    const std::string& text = composed_.emplace_back(sformat("{}{}{}", prefix_, rest, suffix_));
    const Needs needs = examine_composed(text, {});
    for (std::int64_t turn = 0; turn < count; ++turn)
      add_task(sformat("{} DISBATCH_REPEAT_INDEX={}; {}", variables_, first + turn * step, text), needs);
  }

  void add_disbatch_task(std::string_view line, const Needs& needs) {
    const std::string& text = composed_.emplace_back(sformat("{}{}{}", prefix_, line, suffix_));
    // Only where they are named, so that a task's text stays readable.
    add_task(contains(text, "DISBATCH_") ? sformat("{}; {}", variables_, text) : text,
             examine_composed(text, needs));
    if (!contains(text, "()") && !contains(text, "function")) composed_.pop_back();
  }

  Needs examine_composed(const std::string& text, const Needs& stated) {
    ShellCommand whole = read_shell_command(text);
    require_grammar(whole);
    whole.has_inner_background = whole.has_inner_background || whole.ends_in_background;
    // disBatch gives each task a shell of its own, so none is meant to reach another.
    for (SimpleCommand& simple : whole.simples) simple.in_subshell = true;
    return examine(whole, stated);
  }

  void require_grammar(const ShellCommand& command) const {
    if (!command.unexpected.empty()) {
      throw Error(sformat("the command at {} is not one that a shell can read, from {} on", here(),
                          quoted(command.unexpected)),
                  "put quotes around text with brackets in it; `bash -n FILE` checks a file");
    }
    if (command.unfinished || command.has_stray_quote) {
      throw Error(sformat("the command at {} never ends: a quote, a bracket or a block stays open", here()),
                  "close it, or write \\' for an apostrophe; `bash -n FILE` checks a file");
    }
  }

  void add_barrier(bool needs_success) {
    file_.barriers.push_back({length(file_.tasks), needs_success});
    file_.setup.pass_barrier();
    rules_.pass_barrier();
    foreground_.reset();
    stage_is_empty_ = true;
  }

  void take_setup() {
    check([&] { rules_.check_setup(command_, is_script_); });
    check([&] { add_setup_steps(); });
    setup_hash_ = stable_hash(sformat("{:x} {}", setup_hash_, command_.text));
  }

  void add_setup_steps() {
    if (!command_.functions.empty()) {
      if (std::ranges::any_of(command_.simples,
                              [](const SimpleCommand& simple) { return simple.function.empty(); }))
        throw Error("both defines a function and sets the shell up", "give each a line of its own");
      return file_.setup.define(join(Strings(command_.functions.begin(), command_.functions.end()), " "),
                                command_.text, line_);
    }
    const std::span<const SimpleCommand> simples(command_.simples);
    for (std::size_t at = 0, first = 0; at < simples.size(); ++at) {
      const SimpleCommand& simple = simples[at];
      if (simple.in_substitution) continue;
      const auto substitutions = simples.subspan(first, at - first);
      first = at + 1;
      if (simple.follows_or) continue;
      const bool may_fail =
          first < simples.size() && simples[first].follows_or && effect_of(simples.back()) != Effect::kExit;
      if (!file_.setup.add(simple, substitutions, line_, env_, may_fail))
        throw Error("has `cd -`, whose directory is not known here", "name the directory");
      const std::string name = command_name(simple);
      if (name == "source" || name == ".") {
        unused_setup_ = at_line({"sources a file, which is set-up, and no task follows it",
                                 "to run it as a task, write `bash FILE`"});
      }
      if (name == "set" && std::ranges::any_of(simple.words, stops_at_failure)) keeps_order_ = true;
      if (name == "mkdir")
        unused_setup_ = at_line({"makes a directory that no task follows to use", "leave it out"});
    }
  }

  /// A script's lines run one after another, unless they end in &.
  void check_order() {
    const bool is_foreground = std::ranges::any_of(
        command_.simples, [](const SimpleCommand& simple) { return !simple.in_background; });
    has_background_ = has_background_ || !is_foreground;
    if (!keeps_order_) return;
    if (is_foreground && !foreground_) {
      foreground_ = at_line(
          {sformat("would end before the next line begins, as {} promises, but tasks run at the same time",
                   is_script_ ? "the #! at the top" : "`set -e`"),
           sformat("end each run with & and put `wait` where order matters, or take {} out if the lines are "
                   "independent",
                   is_script_ ? "the first line" : "`set -e`")});
      if (!first_foreground_) first_foreground_ = foreground_;
    }
    if (!std::exchange(stage_is_empty_, false) && foreground_) refuse(*foreground_, true);
  }

  bool take_matching_line() {
    if (!pattern_) return false;
    const std::string_view line = first_line();
    if (!pattern_->matches(line)) return false;
    if (setup_hash_ != 0) file_.former_hashes.emplace_back(length(file_.tasks), stable_hash(line));
    add_task(line, {});
    return true;
  }

  void take_command(std::string_view lines) {
    const Needs stated = command_.comment.empty() ? Needs() : needs_in(command_.comment).value_or(Needs());
    if (!prefix_.empty() || !suffix_.empty()) {
      if (command_.text == "wait") return add_barrier(true);
      return add_disbatch_task(
          command_.unexpected.empty() && !command_.unfinished ? command_.text : first_line(), stated);
    }
    require_grammar(command_);
    has_loop_ = has_loop_ || command_.has_loop;
    const Words only = command_.simples.size() == 1 && !command_.simples[0].in_subshell
                           ? Words(command_.simples[0].words)
                           : Words();
    if (only.size() == 1 && only[0] == "wait") return add_barrier(true);
    const bool exits = !only.empty() && only[0] == "exit";
    const bool fails = exits && only.size() == 2 && to_int(only[1]) > 0;
    if (exits && !fails && is_last_command()) return;
    if (is_setup(command_, is_script_)) return take_setup();
    if (command_.has_loop && contains(command_.text, "\n") &&
        std::ranges::count(file_.warnings, "task-loop", &Warning::id) == 0) {
      file_.warnings.push_back({"task-loop", here() + " begins a loop, which runs as one task in one seat",
                                "for a task for each turn use --grid or --each, or put `gpuseat add --` "
                                "before the run in the loop"});
    }
    // In the background its status would be lost, which matters unless it is meant to stay.
    const bool drops_ampersand = command_.ends_in_background && !contains(command_.text, os::kDetachVariable);
    const std::string text = drops_ampersand ? without_ampersand() : std::string(command_.text);
    if (text != lines || setup_hash_ != 0)
      file_.former_hashes.emplace_back(length(file_.tasks), stable_hash(lines));
    if (fails && !is_last_command()) {
      file_.exits.emplace_back(
          length(file_.tasks),
          at_line({"has `exit`, which cannot keep the lines below it from running", "take it out"}));
      return add_task(text, stated);
    }
    add_task(text, examine(command_, stated));
    check_order();
    if (!keeps_order_) pattern_ = LinePattern::of(lines);
  }

  /// A prefix may open a bracket that only the suffix closes.
  std::string_view first_line() {
    const std::size_t end = std::min(text_.find('\n', line_start_), text_.size());
    command_.end = std::min(end + 1, text_.size());
    return trim(text_.substr(line_start_, end - line_start_));
  }

  /// A here-document may follow it.
  [[nodiscard]] std::string without_ampersand() const {
    const std::string_view text = command_.text;
    const std::string_view last =
        command_.simples.empty() ? text.substr(0, 0) : command_.simples.back().pipeline;
    const std::size_t at =
        text.ends_with('&') ? text.size() - 1 : text.find('&', last.data() + last.size() - text.data());
    return std::string(trim(text.substr(0, at))).append(text.substr(at + 1));
  }

  Needs examine(const ShellCommand& command, const Needs& stated) {
    Needs needs;
    for (const SimpleCommand& simple :
         contains(command.text, "mpi") ? std::span(command.simples) : std::span<const SimpleCommand>()) {
      const Needs launched = launcher_needs(simple.words, here(), file_.warnings);
      needs.ranks = std::max(needs.ranks, launched.ranks);
      needs.starts_ranks = needs.starts_ranks || launched.starts_ranks;
    }
    needs = needs.over(stated);
    check([&] {
      rules_.check_task(command, line_, is_last_command(),
                        needs.over(usual_).over(for_all_).needs_launcher());
    });
    return needs;
  }

  [[nodiscard]] Error too_many() const {
    return {sformat("{} has more than {} tasks, or 2 GiB of them", source_, kMostTasks), "split it"};
  }

  void add_task(std::string_view text, const Needs& needs) {
    if (length(file_.tasks) == kMostTasks || file_.commands.size() > kMostText) throw too_many();
    const TaskFile::Context context{file_.setup.mark(), setup_hash_, needs.over(usual_)};
    if (file_.setup.bytes() > kLongestSetup) {
      throw Error(
          sformat("the task at {} would first run too many set-up lines: {}", here(), file_.setup.size()),
          "put each task's own set-up on its line, as in `cd run1 && source env.sh && ./app`, and the rest "
          "in a file to source");
    }
    if (text.size() + file_.setup.bytes() > kLongestCommand)
      throw Error(sformat("the task at {} is longer than 120 KiB", here()), "move it into a script");
    unused_setup_.reset();
    const auto [known, added] =
        contexts_.try_emplace({context.setup, context.setup_hash, context.needs}, file_.contexts.size());
    if (added) file_.contexts.push_back(context);
    file_.tasks.push_back({static_cast<std::uint32_t>(file_.commands.size()),
                           static_cast<std::uint32_t>(text.size()), known->second});
    file_.commands += text;
  }

  std::string_view text_;
  const std::string& source_;
  Environment env_;
  const Needs& for_all_;
  bool is_script_ = text_.starts_with("#!");
  bool is_disbatch_ = false;
  ShellCommand command_;
  std::optional<LinePattern> pattern_;  ///< of the line above
  std::size_t line_start_ = 0;
  std::size_t refused_at_ = 0;
  int line_ = 1;
  TaskFile file_;
  ListRules rules_{env_};
  std::uint64_t setup_hash_ = 0;
  std::map<std::tuple<SetUp::Mark, std::uint64_t, Needs>, std::uint32_t> contexts_;
  Needs usual_;
  std::optional<Error> unused_setup_;
  bool keeps_order_ = is_script_;
  bool has_loop_ = false;
  bool has_background_ = false;
  bool stage_is_empty_ = true;
  std::optional<Error> foreground_;  ///< since the last barrier
  std::optional<Error> first_foreground_;
  std::deque<std::string> composed_;  ///< which the rules may point into
  std::string_view prefix_;
  std::string_view suffix_;
  std::string_view variables_;
};

}  // namespace

TaskFile parse_task_file(std::string_view text, const std::string& source, const Environment& env,
                         const Needs& usual) {
  return TaskFileReader(text, source, env, usual).read();
}

}  // namespace gpuseat::sources
