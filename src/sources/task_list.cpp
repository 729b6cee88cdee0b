#include "sources/task_list.h"

#include "os/files.h"
#include "sources/mpi.h"
#include "sources/task_script.h"

namespace gpuseat::sources {
namespace {

constexpr std::size_t kLargestFile = 1024 * os::kMebibyte;
constexpr std::uint64_t kTurn = 0x9e3779b97f4a7c15;

/// Its rows would be run as commands.
void refuse_table(const std::string& path, std::string_view text) {
  const std::string first(trim(trim(text).substr(0, trim(text).find('\n'))));
  const bool by_name = lower(path).ends_with(".csv") || lower(path).ends_with(".tsv");
  const bool by_header = contains(first, ",") && std::ranges::all_of(split(first, ','), is_placeholder_name);
  const bool is_command = contains(first, " ") && first.find_first_of(",;\t") > first.find(' ') &&
                          (first.find_first_of(",;\t") == std::string::npos || contains(first, "/"));
  if (!by_header && (!by_name || is_command)) return;
  throw Error(sformat("{} is a table, not a file of commands", quoted(path)),
              sformat("for a task for each row, write `gpuseat batch --table {} -- PROGRAM {{COLUMN}}`; "
                      "--csv prints results",
                      shell_word(path)));
}

std::uint64_t hash_of(const TaskFile& file, int task) {
  return stable_hash(file.text_of(file.tasks[task])) ^ file.contexts[file.tasks[task].context].setup_hash;
}

}  // namespace

std::string read_task_text(const std::string& path) {
  return os::read_user_file(path == "-" ? "/dev/stdin" : path, "task file", kLargestFile,
                            "name a text file with one command a line");
}

TaskList TaskList::from_file(const std::string& path, std::string_view text, const TaskStyle& style) {
  refuse_table(path, text);
  TaskList list = from_text(text, path == "-" ? "standard input" : quoted(path), style);
  list.path_ = os::absolute_path(path);
  return list;
}

TaskList TaskList::from_text(std::string_view text, const std::string& source, const TaskStyle& style) {
  TaskList list(Campaign({}, style.workdir, {}), style);
  list.source_ = source;
  list.take_file(parse_task_file(text, source, style.env, style.needs), text);
  if (style.shell.empty())
    list.style_.shell = list.file_.shell.empty() ? style.usual_shell : list.file_.shell;
  list.barriers_ = list.file_.barriers;
  list.assign_keys(length(list.file_.tasks), [&](int task) { return hash_of(list.file_, task); });
  return list;
}

TaskList TaskList::of_script(const TaskStyle& style) {
  TaskList list(Campaign({}, style.workdir, {}), style);
  list.is_script_ = true;
  return list;
}

void TaskList::take_file(TaskFile file, std::string_view text) {
  file_ = std::move(file);
  digest_ = gpuseat::digest(text);
  text_size_ = text.size();
  for (const TaskFile::Context& context : file_.contexts) has_needs_ = has_needs_ || context.needs != Needs();
}

bool TaskList::extend(std::string_view text) {
  if (gpuseat::digest(text.substr(0, text_size_)) != digest_) return false;
  if (text.size() == text_size_) return true;
  TaskFile file = parse_task_file(text, source_, style_.env, style_.needs);
  if (file.refusal) throw Error(*file.refusal);
  if (file.exits.size() > file_.exits.size()) throw Error(file.exits.back().second);
  const int known = length(file_.tasks);
  // What was appended may have gone on with the last line.
  if (length(file.tasks) < known || (known > 0 && hash_of(file, known - 1) != hash_of(file_, known - 1)))
    return false;
  auto barrier = file.barriers.begin() + length(file_.barriers);
  std::unordered_map<std::uint64_t, std::uint64_t> turns;
  for (int task = 0; task <= length(file.tasks); ++task) {
    for (; barrier != file.barriers.end() && barrier->before == task; ++barrier)
      barriers_.push_back({size(), barrier->needs_success});
    if (task == length(file.tasks)) break;
    const std::uint64_t hash = hash_of(file, task);
    const std::uint64_t turn = turns[hash]++;
    if (task >= known) add_later({std::nullopt, task}, hash + kTurn * turn);
  }
  take_file(std::move(file), text);
  return true;
}

int TaskList::add(AddedTask task, std::uint64_t hash, int turn) {
  const std::uint64_t key = hash + kTurn * turn;
  if (const int known = find(key); known >= 0) return known;
  const std::vector<std::string_view> words(task.command.begin(), task.command.end());
  Warnings unheard;
  task.needs = launcher_needs(words, "", unheard).over(task.needs);
  has_needs_ = has_needs_ || task.needs != Needs();
  add_later({std::move(task)}, key);
  return size() - 1;
}

void TaskList::add_later(Later task, std::uint64_t key) {
  later_keys_[key] = size();
  keys_.push_back(key);
  later_.push_back(std::move(task));
}

TaskList TaskList::from_template(Strings command, std::vector<Axis> axes, const TaskStyle& style) {
  TaskList list(Campaign(std::move(command), style.workdir, std::move(axes)), style);
  if (!style.may_share_files) list.campaign_.check_names();
  list.digest_ = gpuseat::digest(join(list.campaign_.words(), "\n"));
  std::string identity;
  list.assign_keys(list.campaign_.size(), [&](int task) {
    list.campaign_.identity(task, identity);
    return stable_hash(identity);
  });
  return list;
}

/// Journals hold these keys, so the way that they are made is part of the journal's format.
void TaskList::assign_keys(int count, const std::function<std::uint64_t(int)>& hash) {
  first_keys_.reserve(count);
  for (int task = 0; task < count; ++task) first_keys_.emplace_back(hash(task), task);
  std::ranges::sort(first_keys_);
  keys_.resize(count);
  bool has_repeats = false;
  for (int at = 0, turn = 0; at < count; ++at) {
    turn = at > 0 && first_keys_[at].first == first_keys_[at - 1].first ? turn + 1 : 0;
    has_repeats = has_repeats || turn > 0;
    keys_[first_keys_[at].second] = first_keys_[at].first + kTurn * turn;
  }
  if (!has_repeats) return;
  for (auto& [key, task] : first_keys_) key = keys_[task];
  std::ranges::sort(first_keys_);
}

int TaskList::find(std::uint64_t key) const {
  const auto first = std::ranges::lower_bound(first_keys_, std::pair(key, 0));
  if (first != first_keys_.end() && first->first == key) return first->second;
  const auto later = later_keys_.find(key);
  return later == later_keys_.end() ? -1 : later->second;
}

std::uint64_t TaskList::present_key(std::uint64_t former) const {
  if (present_keys_.empty()) {
    std::unordered_map<std::uint64_t, std::uint64_t> turns;
    for (const auto& [task, hash] : file_.former_hashes)
      present_keys_[hash + kTurn * turns[hash]++] = key(task);
  }
  return find(former) < 0 && present_keys_.contains(former) ? present_keys_.at(former) : former;
}

const AddedTask* TaskList::added(int task) const {
  if (task < length(first_keys_)) return nullptr;
  const std::optional<AddedTask>& added = later_[task - first_keys_.size()].added;
  return added ? &*added : nullptr;
}

Needs TaskList::needs(int task) const {
  if (!has_needs_) return {};
  return (added(task) ? added(task)->needs
          : is_file() ? context(task).needs
                      : campaign_.needs(task))
      .over(style_.needs);
}

std::string TaskList::directory(int task, int id) const {
  return added(task) ? added(task)->directory : campaign_.directory(task, id);
}

Strings TaskList::command(int task, int id) const {
  if (added(task)) return added(task)->command;
  if (!is_file()) return campaign_.command(task, id, !style_.workdir.empty());
  std::string text;
  for (const SetUpStep* step : file_.setup.steps(context(task).setup))
    text.append(step->text).push_back('\n');
  return {style_.shell, "-c", text.append(line(task))};
}

Strings TaskList::private_command(int task, int id, Environment& env) const {
  if (added(task) || !is_file()) return command(task, id);
  const TaskScript script =
      task_script(line(task), file_.setup.steps(context(task).setup), style_.shell, env);
  if (!script.hidden.empty()) env.set(kScriptVariable, script.hidden);
  Strings words{style_.shell, "-c", script.argument};
  // Scripts find their own directory by it.
  const std::string text = script.hidden + script.argument;
  if ((contains(text, "$0") || contains(text, "${0")) && !path_.empty()) words.push_back(path_);
  return words;
}

Strings TaskList::output_files(int task) const {
  return is_file() && !added(task) ? sources::output_files(line(task), file_.setup.steps(context(task).setup))
                                   : Strings();
}

std::string TaskList::shown(int task, int id) const {
  if (added(task)) return shell_line(added(task)->command);
  return is_file() ? std::string(line(task)) : shell_line(campaign_.command(task, id, false));
}

}  // namespace gpuseat::sources
