#include "sources/list_rules.h"

#include "base/lists.h"
#include "catalog/launchers.h"
#include "programs/escapes.h"

namespace gpuseat::sources {
namespace {

constexpr std::size_t kMostInlined = 10000;
constexpr const char* kOwnShell = "put the whole line in parentheses if it is meant for this task alone";

bool is_named(std::string_view name, std::string_view names) {
  return holds(words(names), std::string(name));
}
bool stays_in_shell(const SimpleCommand& simple) { return !simple.in_subshell && !simple.in_background; }

/// Commands that only work a path or conda's own set-up out, and so give the same each time.
bool is_pure(const SimpleCommand& simple) {
  const std::string name = command_name(simple);
  const std::string_view second = simple.words.size() > 1 ? simple.words[1] : "";
  if (name.ends_with("conda") || name.ends_with("mamba"))
    return second == "info" || second.starts_with("shell");
  return is_named(name, "pwd cd dirname basename") || (name == "pyenv" && second == "init");
}

bool is_plain_option(std::string_view word) {
  return word.starts_with('-') || word.starts_with('+')
             ? word.size() > 1 && word.find_first_not_of("euxvo", 1) == std::string_view::npos
             : is_named(word, "errexit nounset pipefail xtrace verbose");
}

bool is_plain_setup(const SimpleCommand& simple, bool is_script) {
  const std::string name = command_name(simple);
  const Words arguments = Words(simple.words).subspan(std::min<std::size_t>(simple.words.size(), 1));
  switch (effect_of(simple)) {
    case Effect::kExport:
      return std::ranges::all_of(arguments, [](std::string_view word) {
        return !assigned_name(word).empty() || !assigned_name(sformat("{}=", word)).empty();
      });
    case Effect::kDirectory:
      return name == "cd";
    case Effect::kSetting:
      return name != "set" || std::ranges::all_of(arguments, is_plain_option);
    case Effect::kProgram:
      return is_script && name == "mkdir";
    case Effect::kAssignment:
    case Effect::kEnvironment:
      return true;
    default:
      return false;
  }
}

Error changes_shell(const SimpleCommand& simple) {
  const std::string name = command_name(simple);
  const std::string cause =
      sformat("has {}, which would not reach the other tasks as it would in a script", quoted(simple.text));
  if (name == "trap") {
    return {"sets a trap, but each task has a shell of its own",
            "clean up on a last line below `wait`, or give one task its trap as in (trap ... EXIT; ./app)"};
  }
  if (effect_of(simple) == Effect::kExit) {
    return {sformat("has {}, which cannot keep the lines below it from running", quoted(simple.text)),
            sformat("make such checks before you call gpuseat, or {}", kOwnShell)};
  }
  if (name == "let" || name == "((") {
    return {sformat("counts with {}, but each task has a shell of its own", quoted(simple.text)),
            "use $GPUSEAT_TASK_ID, or write the number out"};
  }
  return {
      cause,
      sformat("write set-up as a plain `cd`, `export`, NAME=value or `source` on a line of its own, or {}",
              kOwnShell)};
}

void check_background(const ShellCommand& command) {
  if (command.has_inner_background) {
    throw Error("has & before its end, so that a run could fail unnoticed",
                command.has_loop
                    ? "use --grid"
                    : "give each run a line of its own, or move the line into a script and name that");
  }
  for (const SimpleCommand& simple : command.simples) {
    if (effect_of(simple) != Effect::kWait) continue;
    throw Error(sformat("has {}, but a task cannot see the others", quoted(simple.text)),
                "put a bare `wait` on a line of its own");
  }
}

void check_shell_parameter(const SimpleCommand& simple, std::string_view name, bool is_first) {
  if (name == "$") {
    throw Error("uses $$, which a script would have the same on all lines",
                "use $GPUSEAT_TASK_ID for a name of the task's own, or $BASHPID for its process");
  }
  if (name == "!")
    throw Error("uses $!, but a task cannot see the others", "start and stop a helper around gpuseat");
  if (simple.function.empty() && name != "0" && (to_int(name) || is_named(name, "@ * #"))) {
    throw Error(sformat("uses ${}, but a task file gets no arguments", name),
                "export the value under a name before you call gpuseat, and use that");
  }
  if (is_first && is_named(name, "? _ PIPESTATUS")) {
    throw Error(sformat("uses ${} of the line above, which is another task", name),
                "join the two lines with ; or &&");
  }
  if (name == "BASH_SOURCE") throw Error("uses BASH_SOURCE, which is empty in a task", "use $0");
}

/// `./app; exit 3` and `test -e out && exit; ./app` are about their own task.
void check_exit(const std::vector<SimpleCommand>& simples, std::size_t at) {
  const SimpleCommand& simple = simples[at];
  const auto works = [](const SimpleCommand& other) { return effect_of(other) == Effect::kProgram; };
  const bool sets_status =
      command_name(simple) == "exit" && at > 0 && simple.words.size() > 1 && simple.words[1] != "0";
  if (simple.is_conditional
          ? std::none_of(simples.begin() + static_cast<std::ptrdiff_t>(at), simples.end(), works)
          : !sets_status)
    throw changes_shell(simple);
}

/// Whether the changes of directory in a line come to none, as in `cd a; ./app; cd ..`.
bool returns_to_start(const std::vector<SimpleCommand>& simples) {
  int depth = 0;
  for (const SimpleCommand& simple : simples) {
    if (effect_of(simple) != Effect::kDirectory || !stays_in_shell(simple)) continue;
    if (command_name(simple) == "popd" || simple.words.back() == "-") {
      depth = 0;
      continue;
    }
    for (const std::string& part : split(simple.words.back(), '/'))
      depth += part == ".." ? -1 : part.empty() ? 0 : 1;
  }
  return depth == 0;
}

}  // namespace

void ListRules::learn_functions(const ShellCommand& command) {
  for (const std::string_view name : command.functions) {
    functions_[std::string(name)] =
        filtered(command.simples, [&](const SimpleCommand& simple) { return simple.function == name; });
  }
}

/// What runs, with the bodies of functions in the place of their calls.
ListRules::Simples ListRules::with_functions(const Simples& simples) const {
  Simples all = filtered(simples, [](const SimpleCommand& simple) { return simple.function.empty(); });
  for (std::size_t at = 0; at < all.size() && all.size() < kMostInlined && !functions_.empty(); ++at) {
    const auto found = all[at].words.empty() ? functions_.end() : functions_.find(all[at].words[0]);
    if (found == functions_.end() || all[at].function == found->first) continue;
    Simples body = found->second;
    for (SimpleCommand& inner : body) {
      inner.in_subshell = inner.in_subshell || !stays_in_shell(all[at]);
      inner.is_conditional = inner.is_conditional || all[at].is_conditional;
      inner.in_compound = all[at].in_compound;
    }
    all[at].words = {":"};
    all[at].redirections.clear();
    all.insert(all.begin() + static_cast<std::ptrdiff_t>(at) + 1, body.begin(), body.end());
  }
  return all;
}

void ListRules::check_use(const SimpleCommand& simple, const Parameter& parameter, const Names& own,
                          bool may_be_set) const {
  const std::string name(parameter.name);
  if (!parameter.reads || own.contains(name)) return;
  if (parameter.in_arithmetic && (parameter.writes || parameter.assigned_to == name)) {
    throw Error(sformat("counts with {}, but each task has a shell of its own", name),
                "use $GPUSEAT_TASK_ID, or write the number out");
  }
  if (const auto setter = set_by_tasks_.find(name); setter != set_by_tasks_.end()) {
    throw Error(
        sformat("uses ${}, which the task on line {} sets in a shell of its own", name, setter->second),
        sformat("set it with {}=value on a line of its own", name));
  }
  if (may_be_set || !needs_value(simple, parameter) || set_.contains(name) || env_.has(name)) return;
  throw Error(
      sformat("uses ${}, which is not set", name),
      sformat("set it, use $GPUSEAT_TASK_ID for the task's number, or write ${{{}:-}} if it may be empty",
              name));
}

ListRules::Names ListRules::check_variables(const Simples& simples, bool may_have_any) const {
  Names own;
  Names lasting;
  Names local;
  for (const SimpleCommand& simple : simples) {
    for (const Parameter& parameter : simple.parameters) {
      check_shell_parameter(simple, parameter.name, &simple == &simples.front());
      check_use(simple, parameter, own, may_have_any || has_environment_);
      if (parameter.writes) own.emplace(parameter.name);
    }
    for (const std::string_view name : extended_by(simple)) check_use(simple, {name}, own, true);
    const bool is_local = !simple.function.empty() && is_named(command_name(simple), "local declare typeset");
    for (const std::string_view name : written_by(simple)) {
      own.emplace(name);
      if (is_local) local.emplace(name);
      if (stays_in_shell(simple) && !local.contains(name)) lasting.emplace(name);
    }
    may_have_any =
        may_have_any || effect_of(simple) == Effect::kEnvironment || command_name(simple) == "eval";
  }
  return lasting;
}

void ListRules::check_setup(const ShellCommand& command, bool is_script) {
  check_background(command);
  learn_functions(command);
  const Simples simples =
      filtered(command.simples, [](const SimpleCommand& simple) { return simple.function.empty(); });
  for (const SimpleCommand& simple : simples) {
    const Effect effect = effect_of(simple);
    if (simple.in_substitution && !is_pure(simple)) {
      throw Error(
          sformat("runs {} to get a value, which would run again for each task", quoted(simple.text)),
          "work the value out before you call gpuseat and export it, or do so on the task's own line");
    }
    // Set-up that fails fails its tasks anyway.
    if (simple.in_substitution ||
        (simple.follows_or && (effect == Effect::kExit || effect == Effect::kChatter)))
      continue;
    if (effect != Effect::kChatter && !is_plain_setup(simple, is_script)) throw changes_shell(simple);
    if (effect == Effect::kChatter || simple.in_compound || simple.follows_or || !stays_in_shell(simple) ||
        !outputs_of(simple).empty()) {
      throw Error(
          sformat("mixes set-up with {}", quoted(effect == Effect::kChatter ? simple.text : command.text)),
          "give the set-up a line of its own, with no condition and no output to a file");
    }
    for (const Parameter& parameter : simple.parameters) {
      if (!is_named(parameter.name,
                    "RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME BASHPID PPID LINENO OLDPWD"))
        continue;
      throw Error(sformat("uses ${}, which would differ from task to task", parameter.name),
                  "export the value before you call gpuseat, or use it on the task's own line");
    }
    check_stays_in_seat(simple.assignments, simple.words);
  }
  for (const std::string& name : check_variables(simples, false)) {
    set_by_tasks_.erase(name);
    set_.insert(name);
  }
  for (const SimpleCommand& simple : simples) {
    has_environment_ = has_environment_ || effect_of(simple) == Effect::kEnvironment;
    if (effect_of(simple) != Effect::kExport) continue;
    for (const std::string_view name : written_by(simple)) exported_.emplace(name);
  }
}

/// Whether later programs would find another directory or environment.
bool ListRules::reaches_programs(const SimpleCommand& simple) const {
  switch (effect_of(simple)) {
    case Effect::kAssignment:
    case Effect::kVariable:
      return contains(simple.text, "declare -x") ||
             std::ranges::any_of(written_by(simple), [&](std::string_view name) {
               return env_.has(name) || exported_.contains(name);
             });
    case Effect::kExport:
    case Effect::kDirectory:
    case Effect::kEnvironment:
    case Effect::kSetting:
      return true;
    default:
      return false;
  }
}

/// `cd run1 && ./app` is about its own task, and `mkdir run1 && cd run1` can only be about later ones.
void ListRules::check_changes(const Simples& simples, int line) {
  const bool comes_back = returns_to_start(simples);
  const auto has_after = [&](auto at, Effect effect) {
    return std::any_of(at + 1, simples.end(), [&](const SimpleCommand& later) {
      return effect_of(later) == effect && !later.follows_or;
    });
  };
  bool has_own = false;
  std::optional<Leak> leak;
  std::optional<Leak> idle_leak;
  for (auto at = simples.begin(); at != simples.end(); ++at) {
    const Effect effect = effect_of(*at);
    const bool reaches = reaches_programs(*at) && command_name(*at) != "local";
    has_own = has_own || reaches;
    const bool undoes = effect == Effect::kDirectory ? comes_back : leak && at->text.ends_with("deactivate");
    if (!stays_in_shell(*at) || undoes ||
        (!reaches && effect != Effect::kAssignment && effect != Effect::kVariable))
      continue;
    const bool serves_program = has_after(at, Effect::kProgram);
    const bool is_used =
        serves_program || has_after(at, Effect::kChatter) || (!reaches && has_after(at, Effect::kExit));
    if (!is_used || (reaches && at->in_compound)) throw changes_shell(*at);
    if (reaches) (serves_program ? leak : idle_leak) = Leak{line, std::string(at->text)};
  }
  // A single such line above others is more likely a script's than a list's, where that could do harm.
  const bool removes = !simples.empty() && is_named(command_name(simples.front()), "rm mv");
  const std::optional<Leak>& above =
      idle_leak_ || leaks_ != 1 || !(leak_is_behind_barrier_ || removes) ? idle_leak_ : first_leak_;
  if (above && !has_own) {
    throw Error(
        sformat("would not get the {} of line {}, which is another task", quoted(above->text), above->line),
        sformat(
            "give that a line of its own, or put line {} in parentheses if it is meant for that task alone",
            above->line));
  }
  if (idle_leak) idle_leak_ = idle_leak;
  if (leak && leaks_++ == 0) first_leak_ = leak;
}

void ListRules::check_task(const ShellCommand& command, int line, bool is_last, bool has_launcher) {
  check_background(command);
  learn_functions(command);
  const Simples simples = with_functions(command.simples);
  for (std::size_t at = 0; at < simples.size(); ++at) {
    const SimpleCommand& simple = simples[at];
    const Effect effect = effect_of(simple);
    if (effect != Effect::kChatter && command_name(simple) != "echo")
      check_stays_in_seat(simple.assignments, simple.words);
    if (!stays_in_shell(simple)) continue;
    if (effect == Effect::kExit && !is_last) check_exit(simples, at);
    const bool is_a_functions = !simple.function.empty() && is_named(command_name(simple), "shift return");
    if (effect == Effect::kOther && !is_a_functions) throw changes_shell(simple);
  }
  check_changes(simples, line);
  for (const std::string& name : check_variables(simples, has_launcher)) set_by_tasks_[name] = line;
}

void ListRules::pass_barrier() { leak_is_behind_barrier_ = leaks_ > 0; }

void check_stays_in_seat(Words assignments, Words words) {
  const bool unsets = !words.empty() && words[0] == "unset";
  for (const Words some : {assignments, words}) {
    for (const std::string_view word : some) {
      for (const std::string_view ending : {"_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"}) {
        const std::size_t at = word.find(ending);
        if (at == std::string_view::npos) continue;
        const std::string_view rest = word.substr(at + ending.size());
        // To hide all GPUs, or to hand the seat's own mask on, is to stay.
        const bool stays = is_named(literal(rest).value_or("?"), "= =-1") || contains(rest, ending);
        if (!unsets && (!rest.starts_with('=') || stays)) continue;
        const std::size_t start = word.find_last_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_", at) + 1;
        throw Error(
            sformat("changes {}, so its program would leave the GPU that the task is given, or find none",
                    word.substr(start, at + ending.size() - start)),
            "take that out, since gpuseat gives each task a GPU; --gpus says which it may use");
      }
    }
  }
  if (const auto escape = programs::leaves_seat(words))
    throw Error("would leave its seat: " + escape->cause(), escape->remedy());
  const catalog::Launcher* launcher = words.empty() ? nullptr : catalog::launcher_called(words[0]);
  if (launcher != nullptr && launcher->has(catalog::Launcher::kLeavesSeat)) {
    throw Error(
        sformat("calls {}, whose processes the scheduler would place outside the task's seat", words[0]),
        sformat("leave {} out, and for an MPI program use mpirun or --task-ranks", words[0]));
  }
}

}  // namespace gpuseat::sources
