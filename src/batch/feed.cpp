#include "batch/feed.h"

#include <fcntl.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/files.h"

namespace gpuseat::batch {
namespace {

using record::Record;

constexpr record::Format kFeedFormat{"gpuseat-feed", 1,
                                     "free some space, or ask the batch's owner to add the task"};

/// The caller has the journal's door.
void append_to_feed(const std::string& directory, const Record& record) {
  const std::string path = directory + "/feed";
  if (auto log = record::Log::open(path, kFeedFormat, O_RDWR)) return log->append(record);
  record::Log::create(path, kFeedFormat, std::span(&record, 1));
}

JournalLocks locks_of(const std::string& directory) {
  JournalLocks locks(directory, O_RDWR);
  if (locks) return locks;
  const std::string reason = errno_text(errno);
  throw Error(sformat("{} is no journal that you can add to: {}", quoted(directory), reason),
              "name the directory that the batch keeps its logs in, such as tasks.txt.gpuseat");
}

/// A line of the feed that is for the list.
struct Item {
  std::optional<sources::AddedTask> task;  ///< absent for a barrier
  std::string feeder;
  bool is_scripts = false;
  std::string token;
};

}  // namespace

void begin_script(const std::string& directory, const std::string& run, const Environment& env) {
  if (!os::replace_file(directory + "/script-variables", join(env.entries(), std::string(1, '\0')) + '\0'))
    throw Error(sformat("cannot write in {}: {}", quoted(directory), errno_text(errno)), "free some space");
  append_to_feed(directory, {{"script", run}});
}

Environment script_environment(const std::string& directory) {
  return Environment::from_block(os::read_file(directory + "/script-variables").value_or(""));
}

bool feed_task(const std::string& directory, const sources::AddedTask& task, const Feeder& feeder,
               const std::string& token) {
  const JournalLocks locks = locks_of(directory);
  // Seen from the journal, so that a project may be moved or mounted elsewhere.
  const auto from_journal =
      std::filesystem::path(os::real_path(task.directory)).lexically_relative(os::real_path(directory));
  const os::ByteLock door = locks.door();
  append_to_feed(directory, {{"command", task.command},
                             {"directory", from_journal.string()},
                             {"variables", task.variables},
                             {"needs", sources::needs_text(task.needs)},
                             {"feeder", feeder.name},
                             {"from_script", feeder.is_script},
                             {"token", token}});
  return locks.has_batch();
}

void feed_barrier(const std::string& directory, const Feeder& feeder) {
  const JournalLocks locks = locks_of(directory);
  const os::ByteLock door = locks.door();
  append_to_feed(directory, {{"wait", true}, {"feeder", feeder.name}, {"from_script", true}});
}

void FeedReader::read_into(TaskList& tasks) {
  if (!log_) log_ = record::Log::open(directory_ + "/feed", kFeedFormat, O_RDONLY);
  if (!log_) return;
  std::vector<Item> items;
  log_->read([&](const Record& record) {
    if (record.contains("script")) {
      script_run_ = record["script"];
      std::erase_if(items, [](const Item& item) { return item.is_scripts; });
      return true;
    }
    Item item{std::nullopt, record.at("feeder"), record.at("from_script"), record.value("token", "")};
    if (!record.contains("wait")) {
      item.task = {record.at("command"), record.at("directory"), record.at("variables"),
                   sources::parse_needs(record.at("needs").get<std::string>(), "the feed"), !item.is_scripts};
      if (item.task->command.empty()) return false;
    }
    if (!item.is_scripts || (item.feeder == script_run_ && tasks.is_script()))
      items.push_back(std::move(item));
    return true;
  });
  const std::string journal = items.empty() ? "" : os::real_path(directory_);
  for (Item& item : items) {
    if (!item.task) {
      tasks.add_barrier();
      continue;
    }
    sources::AddedTask& task = *item.task;
    const std::string nul(1, '\0');
    const std::string identity = join(
        {join(task.command, nul), task.directory, join(task.variables, nul), item.is_scripts ? "script" : ""},
        nul + nul);
    task.directory = (std::filesystem::path(journal) / task.directory).lexically_normal();
    if (task.directory.size() > 1 && task.directory.ends_with('/')) task.directory.pop_back();
    const int before = tasks.size();
    const int number =
        tasks.add(std::move(task), stable_hash(identity), turns_[stable_hash(identity + item.feeder)]++);
    if (number < before) repeated_.push_back(number);
    if (!item.token.empty()) tokens_[item.token] = number;
  }
}

}  // namespace gpuseat::batch
