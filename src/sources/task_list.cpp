#include "sources/task_list.h"

#include <bit>
#include <unordered_map>

#include "os/files.h"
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

}  // namespace

TaskList TaskList::from_file(const std::string& path, const TaskStyle& style) {
  const std::string text = os::read_user_file(path == "-" ? "/dev/stdin" : path, "task file", kLargestFile,
                                              "name a text file with one command a line");
  refuse_table(path, text);
  TaskList list = from_text(text, path == "-" ? "standard input" : quoted(path), style);
  list.path_ = os::absolute_path(path);
  return list;
}

TaskList TaskList::from_text(std::string_view text, const std::string& source, const TaskStyle& style) {
  TaskList list(Campaign({}, style.workdir, {}), style);
  list.file_ = parse_task_file(text, source, style.env, style.needs);
  list.digest_ = gpuseat::digest(text);
  if (style.shell.empty())
    list.style_.shell = list.file_.shell.empty() ? style.usual_shell : list.file_.shell;
  for (const TaskFile::Context& context : list.file_.contexts)
    list.has_needs_ = list.has_needs_ || context.needs != Needs();
  list.assign_keys(length(list.file_.tasks),
                   [&](int task) { return stable_hash(list.line(task)) ^ list.context(task).setup_hash; });
  std::unordered_map<std::uint64_t, std::uint64_t> turns;
  for (const auto& [task, hash] : std::exchange(list.file_.former_hashes, {}))
    list.former_keys_.emplace_back(hash + kTurn * turns[hash]++, task);
  std::ranges::sort(list.former_keys_);
  return list;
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
  keys_.resize(count);
  slots_.assign(std::bit_ceil(2 * keys_.size() + 1), -1);
  std::vector<std::uint32_t> repeats(count);
  for (int task = 0; task < count; ++task) {
    std::uint64_t key = hash(task);
    if (const int first = find(key); first >= 0) key += kTurn * ++repeats[first];
    keys_[task] = key;
    slots_[slot_of(key)] = task;
  }
}

std::size_t TaskList::slot_of(std::uint64_t key) const {
  std::size_t slot = (key ^ key >> 32U) & (slots_.size() - 1);
  while (slots_[slot] >= 0 && keys_[slots_[slot]] != key) slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

int TaskList::find_former(std::uint64_t key) const {
  if (const int task = find(key); task >= 0) return task;
  const auto found = std::ranges::lower_bound(former_keys_, std::pair(key, 0));
  return found != former_keys_.end() && found->first == key ? found->second : -1;
}

Needs TaskList::needs(int task) const {
  if (!has_needs_) return {};
  return (is_file() ? context(task).needs : campaign_.needs(task)).over(style_.needs);
}

Strings TaskList::command(int task, int id) const {
  if (!is_file()) return campaign_.command(task, id, !style_.workdir.empty());
  std::string text;
  for (const SetUpStep* step : file_.setup.steps(context(task).setup))
    text.append(step->text).push_back('\n');
  return {style_.shell, "-c", text.append(line(task))};
}

Strings TaskList::private_command(int task, int id, Environment& env) const {
  if (!is_file()) return command(task, id);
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
  return is_file() ? sources::output_files(line(task), file_.setup.steps(context(task).setup)) : Strings();
}

std::string TaskList::shown(int task, int id) const {
  return is_file() ? std::string(line(task)) : shell_line(campaign_.command(task, id, false));
}

}  // namespace gpuseat::sources
