#include "batch/definition.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "batch/journal_place.h"
#include "os/files.h"
#include "record/log.h"

namespace gpuseat::batch {
namespace {

using sources::Axis;

constexpr record::Format kDefinitionFormat{"gpuseat-tasks", 1,
                                           "name the tasks as when the batch was started"};

TaskList read_campaign(const Definition& definition, const sources::TaskStyle& style,
                       const std::string& journal) {
  Strings texts = definition.command;
  texts.push_back(style.workdir);
  std::vector<Axis> axes;
  if (!definition.patterns.empty()) axes.push_back({Axis::kInputs, {""}});
  for (const std::string& path : definition.tables)
    axes.push_back(sources::read_table(path, names_in_braces(texts)));
  for (const std::string& grid : definition.grids) axes.push_back(sources::parse_grid(grid));
  if (!definition.patterns.empty() && !journal.empty()) {
    Strings inputs = sources::matching_files(definition.patterns);
    append(inputs, definition.inputs);
    axes.front().cells = without_own_files(std::move(inputs), journal, definition.own_directories);
    if (axes.front().cells.empty()) {
      throw Error(
          sformat("--each {} matches only what gpuseat made itself", quoted(definition.patterns.front())),
          "check the pattern and the current directory");
    }
  }
  return TaskList::from_template(definition.command, std::move(axes), style);
}

}  // namespace

TaskList read_tasks(const Definition& definition, const sources::TaskStyle& style,
                    const std::string& journal) {
  if (definition.is_campaign()) return read_campaign(definition, style, journal);
  if (definition.is_script) return TaskList::of_script(style);
  return TaskList::from_file(
      definition.file, definition.text ? *definition.text : sources::read_task_text(definition.file), style);
}

void save_definition(const std::string& journal, const Definition& definition) {
  record::Record record{
      {"directory",
       std::filesystem::path(os::real_path(".")).lexically_relative(os::real_path(journal)).string()},
      {"file", definition.file},
      {"is_script", definition.is_script},
      {"command", definition.command},
      {"each", definition.patterns},
      {"inputs", definition.inputs},
      {"tables", definition.tables},
      {"grids", definition.grids},
      {"own_directories", definition.own_directories},
      {"workdir", definition.workdir},
      {"variables", sformat("{:x}", definition.variables)}};
  if (definition.text) record["text"] = *definition.text;
  // A batch begins without waiting for the disk, since its next run writes this again.
  const std::string draft = journal + "/tasks.new";
  ::unlink(draft.c_str());
  record::Log::create(draft, kDefinitionFormat, std::span(&record, 1));
  if (::rename(draft.c_str(), (journal + "/tasks.record").c_str()) != 0)
    throw Error(sformat("cannot write in {}: {}", quoted(journal), errno_text(errno)),
                "name another place with --journal");
}

Definition enter_definition(const std::string& journal) {
  std::optional<Definition> definition;
  std::string directory;
  if (auto log = record::Log::open(journal + "/tasks.record", kDefinitionFormat, O_RDONLY)) {
    log->read([&](const record::Record& record) {
      directory = record.at("directory");
      definition = {record.at("file"),
                    record.contains("text") ? std::optional(record["text"].get<std::string>()) : std::nullopt,
                    record.at("is_script"),
                    record.at("command"),
                    record.at("each"),
                    record.at("inputs"),
                    record.at("tables"),
                    record.at("grids"),
                    record.at("own_directories"),
                    record.at("workdir"),
                    to_uint64(record.at("variables").get<std::string>(), 16).value_or(0)};
      return true;
    });
  }
  if (!definition) {
    throw Error(os::exists(journal + "/journal")
                    ? sformat("the journal in {} does not say what its tasks are", quoted(journal))
                    : sformat("there is no journal in {}", quoted(journal)),
                "name the task file or the command as when the batch was started");
  }
  if (::chdir((journal + "/" + directory).c_str()) != 0) {
    throw Error(sformat("cannot enter {}, where the batch was started: {}", quoted(journal + "/" + directory),
                        errno_text(errno)),
                "name the task file or the command as when the batch was started");
  }
  return *definition;
}

}  // namespace gpuseat::batch
