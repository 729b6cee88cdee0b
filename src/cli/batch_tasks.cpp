#include "cli/batch_tasks.h"

#include "os/files.h"
#include "rank/identity.h"

namespace gpuseat::cli {
namespace {

using sources::TaskList;

constexpr std::array kAxisOptions{"each", "table", "grid"};

Strings values_of(const Invocation& call, std::string_view option) {
  const config::Setting* setting = call.settings.find(option);
  return setting == nullptr ? Strings() : setting->values;
}

const char* first_axis_option(const Invocation& call) {
  const auto* found = std::ranges::find_if(
      kAxisOptions, [&](const char* name) { return call.settings.find(name) != nullptr; });
  return found == kAxisOptions.end() ? nullptr : *found;
}

sources::TaskStyle style_of(const Invocation& call, const batch::BatchOptions& options) {
  const std::string path = call.env.get("PATH") + ":/bin";
  sources::TaskStyle style{
      options.workdir, options.needs,         "", os::find_program("bash", path).value_or("/bin/sh"),
      call.env,        options.shared_workdir};
  rank::leave_launch(style.env);
  for (const AddedVariable& added : config::read_options(call.settings).added_variables)
    style.env.set(added.name, added.value);
  if (const config::Setting* shell = call.settings.find("shell")) {
    const std::string name = shell->text();
    style.shell = contains(name, "/") ? os::absolute_path(name) : os::find_program(name, path).value_or("");
    if (!os::exists(style.shell))
      throw shell->refuse("is not found", "name a shell that is installed, such as sh");
  }
  return style;
}

GivenTasks read_campaign(const Invocation& call, batch::Definition definition,
                         const sources::TaskStyle& style) {
  definition.patterns = values_of(call, "each");
  if (call.operands.empty() || (definition.patterns.empty() && !call.files.empty())) {
    throw Error(
        sformat("--{} needs a program{}", first_axis_option(call),
                call.operands.empty() ? "" : sformat(", and has no use for {}", quoted(call.files.front()))),
        "write it after --, as in `gpuseat batch --each 'runs/*' --grid T=300,310 -- ./app {} {T}`");
  }
  if (call.settings.find("shell") != nullptr)
    throw Error("--shell is for a task file, and no shell runs this command", "leave it out");
  definition.command = call.operands;
  // Where the shell has expanded the pattern, the other files follow it.
  definition.inputs = call.files;
  definition.tables = values_of(call, "table");
  definition.grids = values_of(call, "grid");
  definition.own_directories =
      filtered(Strings{call.settings.text("report"), call.settings.text("mps-log-dir")},
               [](const std::string& path) { return !path.empty(); });
  GivenTasks given{definition, batch::read_tasks(definition, style, "")};
  // The journal goes by the command alone, so that new inputs and values join the same batch.
  given.directory = call.settings.text("journal", batch::directory_for_command(given.tasks));
  if (!definition.patterns.empty()) given.tasks = batch::read_tasks(definition, style, given.directory);
  return given;
}

GivenTasks read_file(const Invocation& call, batch::Definition definition, const sources::TaskStyle& style) {
  Strings names = call.files;
  append(names, call.operands);
  const Error not_one("`gpuseat batch` takes one task file",
                      "name it, or - for standard input; a program after -- needs --each, --grid or --table");
  if (names.empty()) throw Error(not_one);
  const std::string& path = definition.file = names.front();
  const auto status = os::file_status(path);
  const bool is_stream = path == "-" || !status || !S_ISREG(status->st_mode) || path.starts_with("/dev/std");
  const std::string text = sources::read_task_text(path);
  definition.is_script = call.settings.is_on("script") || sources::calls_add(text);
  if (definition.is_script && is_stream)
    throw Error("a script that calls `gpuseat add` must be a file", "save it, and name that");
  if (definition.is_script && !definition.workdir.empty())
    throw Error("--workdir is not for a script, whose tasks run where they were added",
                "let the script `cd` there");
  if (!definition.is_script && names.size() > 1) throw Error(not_one);
  definition.command.assign(names.begin() + 1, names.end());
  if (is_stream) definition.text = text;
  GivenTasks given{definition,
                   definition.is_script ? TaskList::of_script(style) : TaskList::from_file(path, text, style),
                   call.settings.text("journal")};
  if (!given.directory.empty()) return given;
  given.directory = is_stream ? batch::directory_for_stream(given.tasks) : path + ".gpuseat";
  given.joins_earlier_stream = is_stream && given.directory != batch::directory_for_command(given.tasks);
  return given;
}

}  // namespace

bool names_no_tasks(const Invocation& call) {
  return call.files.empty() && call.operands.empty() && first_axis_option(call) == nullptr &&
         call.settings.find("journal") != nullptr;
}

GivenTasks read_tasks(const Invocation& call, const batch::BatchOptions& options) {
  const sources::TaskStyle style = style_of(call, options);
  const batch::Definition definition{.workdir = options.workdir, .variables = options.variables};
  GivenTasks given = first_axis_option(call) != nullptr ? read_campaign(call, definition, style)
                                                        : read_file(call, definition, style);
  given.place = batch::place_in(given.directory, options.workdir);
  return given;
}

GivenTasks tasks_of_journal(const std::string& journal, const Environment& env) {
  const std::string absolute = os::real_path(batch::running_or_first(journal));
  const batch::Definition definition = batch::enter_definition(absolute);
  // Its name shows in the results, so it stays as it was typed if that still leads there.
  const std::string directory = os::real_path(journal) == absolute ? journal : absolute;
  return {definition,
          batch::read_tasks(definition, {.workdir = definition.workdir, .env = env, .may_share_files = true},
                            directory),
          directory,
          {directory}};
}

Strings task_words(const Invocation& call) {
  Strings task;
  for (const char* option : kAxisOptions) {
    for (const std::string& value : values_of(call, option)) append(task, {sformat("--{}", option), value});
  }
  append(task, call.files);
  if (first_axis_option(call) != nullptr) task.emplace_back("--");
  append(task, call.operands);
  return task;
}

}  // namespace gpuseat::cli
