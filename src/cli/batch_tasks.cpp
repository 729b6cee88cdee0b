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

GivenTasks read_campaign(const Invocation& call, const sources::TaskStyle& style) {
  const Strings patterns = values_of(call, "each");
  if (call.operands.empty() || (patterns.empty() && !call.files.empty())) {
    throw Error(
        sformat("--{} needs a program{}", first_axis_option(call),
                call.operands.empty() ? "" : sformat(", and has no use for {}", quoted(call.files.front()))),
        "write it after --, as in `gpuseat batch --each 'runs/*' --grid T=300,310 -- ./app {} {T}`");
  }
  if (call.settings.find("shell") != nullptr)
    throw Error("--shell is for a task file, and no shell runs this command", "leave it out");
  Strings texts = call.operands;
  texts.push_back(style.workdir);
  std::vector<sources::Axis> axes;
  if (!patterns.empty()) axes.push_back({sources::Axis::kInputs, {""}});
  for (const std::string& path : values_of(call, "table"))
    axes.push_back(sources::read_table(path, names_in_braces(texts)));
  for (const std::string& grid : values_of(call, "grid")) axes.push_back(sources::parse_grid(grid));

  // The journal goes by the command alone, so that new inputs and values join the same batch.
  const auto journal_of = [&](const TaskList& tasks) {
    return call.settings.text("journal", batch::directory_for_command(tasks));
  };
  if (!patterns.empty()) {
    // Where the shell has expanded the pattern, the other files follow it.
    Strings inputs = sources::matching_files(patterns);
    append(inputs, call.files);
    const std::string journal = journal_of(TaskList::from_template(call.operands, axes, style));
    const Strings others = filtered(Strings{call.settings.text("report"), call.settings.text("mps-log-dir")},
                                    [](const std::string& path) { return !path.empty(); });
    axes.front().cells = batch::without_own_files(std::move(inputs), journal, others);
    if (axes.front().cells.empty()) {
      throw Error(sformat("--each {} matches only what gpuseat made itself", quoted(patterns.front())),
                  "check the pattern and the current directory");
    }
  }
  GivenTasks given{TaskList::from_template(call.operands, std::move(axes), style)};
  given.directory = journal_of(given.tasks);
  return given;
}

GivenTasks read_task_file(const Invocation& call, const sources::TaskStyle& style) {
  if (call.files.size() + call.operands.size() != 1) {
    throw Error("`gpuseat batch` takes one task file",
                "name it, or - for standard input; a program after -- needs --each, --grid or --table");
  }
  const std::string& path = call.files.empty() ? call.operands.front() : call.files.front();
  GivenTasks given{TaskList::from_file(path, style), call.settings.text("journal")};
  const auto status = os::file_status(path);
  given.is_stream = path == "-" || !status || !S_ISREG(status->st_mode) || path.starts_with("/dev/std");
  if (!given.directory.empty()) return given;
  given.directory = given.is_stream ? batch::directory_for_stream(given.tasks) : path + ".gpuseat";
  given.joins_earlier_stream =
      given.is_stream && given.directory != batch::directory_for_command(given.tasks);
  return given;
}

}  // namespace

GivenTasks read_tasks(const Invocation& call, const batch::BatchOptions& options) {
  const sources::TaskStyle style = style_of(call, options);
  GivenTasks given =
      first_axis_option(call) != nullptr ? read_campaign(call, style) : read_task_file(call, style);
  given.place = batch::place_in(given.directory, options.workdir);
  return given;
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
