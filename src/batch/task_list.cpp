#include "batch/task_list.h"

#include <glob.h>

#include <bit>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "base/lists.h"
#include "os/files.h"

namespace gpuseat::batch {
namespace {

constexpr std::size_t kLargestFile = 1024 * os::kMebibyte;
constexpr std::size_t kLongestLine = 128 * 1024 - 1;  // the kernel's limit on one argument

}  // namespace

TaskList TaskList::from_file(const std::string& path) {
  return from_text(os::read_user_file(path == "-" ? "/dev/stdin" : path, "task file", kLargestFile,
                                      "name a text file with one command a line"),
                   path == "-" ? "standard input" : quoted(path));
}

TaskList TaskList::from_text(std::string text, const std::string& source) {
  TaskList list;
  list.text_ = std::move(text);
  const std::string_view all = list.text_;
  for (std::size_t start = 0, end = 0; start < all.size(); start = end + 1) {
    end = std::min(all.find('\n', start), all.size());
    const std::string_view line = trim(all.substr(start, end - start));
    if (!line.empty() && !line.starts_with('#')) list.add(line.data() - all.data(), line.size(), source);
  }
  list.assign_keys();
  return list;
}

TaskList TaskList::from_template(Strings command, const Strings& inputs) {
  TaskList list;
  const std::string whole = join(command, " ");
  if (!contains(whole, "{}") && !contains(whole, "{name}")) command.emplace_back("{}");
  list.template_ = std::move(command);
  for (const std::string& input : inputs) {
    list.add(list.text_.size(), input.size(), "--each");
    list.text_ += input;
  }
  list.assign_keys();
  return list;
}

void TaskList::add(std::size_t start, std::size_t size, const std::string& source) {
  if (this->size() == kMostTasks)
    throw Error(sformat("{} has more than {} tasks", source, kMostTasks), "split it");
  if (size > kLongestLine)
    throw Error(sformat("task {} of {} is longer than 128 KiB", tasks_.size() + 1, source),
                "move it into a script");
  tasks_.push_back({0, static_cast<std::uint32_t>(start), static_cast<std::uint32_t>(size)});
}

/// Journals hold these keys, so the way that they are made is part of the journal's format.
void TaskList::assign_keys() {
  constexpr std::uint64_t kTurn = 0x9e3779b97f4a7c15;
  const std::string prefix = has_inputs() ? join(template_, std::string_view("\0", 1)) + '\0' : "";
  slots_.assign(std::bit_ceil(2 * tasks_.size() + 1), -1);
  std::vector<std::uint32_t> repeats(tasks_.size());
  for (int task = 0; task < size(); ++task) {
    std::uint64_t key = stable_hash(has_inputs() ? prefix + std::string(text(task)) : text(task));
    if (const int first = find(key); first >= 0) key += kTurn * ++repeats[first];
    tasks_[task].key = key;
    slots_[slot_of(key)] = task;
  }
}

std::size_t TaskList::slot_of(std::uint64_t key) const {
  std::size_t slot = (key ^ key >> 32U) & (slots_.size() - 1);
  while (slots_[slot] >= 0 && tasks_[slots_[slot]].key != key) slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

int TaskList::find(std::uint64_t key) const { return slots_[slot_of(key)]; }

std::string TaskList::digest() const { return gpuseat::digest(has_inputs() ? join(template_, "\n") : text_); }

std::string TaskList::expand(std::string_view pattern, int task, bool absolute) const {
  std::vector<std::pair<std::string_view, std::string>> fields{{"{id}", std::to_string(task + 1)}};
  if (has_inputs()) {
    const std::string input(text(task));
    // An input must not look like an option.
    fields.emplace_back("{}", absolute                 ? os::absolute_path(input)
                              : input.starts_with('-') ? "./" + input
                                                       : input);
    fields.emplace_back("{name}",
                        std::filesystem::path(input.substr(0, input.find_last_not_of('/') + 1)).stem());
  }
  // In one pass, so that braces in an input stay as they are.
  std::string result;
  while (!pattern.empty()) {
    const auto field = std::find_if(fields.begin(), fields.end(),
                                    [&](const auto& entry) { return pattern.starts_with(entry.first); });
    result += field == fields.end() ? pattern.substr(0, 1) : field->second;
    pattern.remove_prefix(field == fields.end() ? 1 : field->first.size());
  }
  return result;
}

Strings TaskList::command(int task, bool elsewhere) const {
  if (!has_inputs()) return {"/bin/sh", "-c", std::string(text(task))};
  Strings words;
  for (const std::string& word : template_) words.push_back(expand(word, task, elsewhere));
  if (elsewhere && contains(words.front(), "/") && os::exists(words.front()))
    words.front() = os::absolute_path(words.front());
  return words;
}

std::string TaskList::shown(int task) const {
  return has_inputs() ? shell_line(command(task)) : std::string(text(task));
}

Strings matching_files(const Strings& patterns) {
  Strings files;
  for (const std::string& pattern : patterns) {
    glob_t found{};
    const std::unique_ptr<glob_t, decltype(&::globfree)> owner(&found, ::globfree);
    if (::glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0) {  // NOLINT(concurrency-mt-unsafe)
      files.insert(files.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    } else if (os::exists(pattern)) {
      files.push_back(pattern);
    } else {
      throw Error(sformat("--each {} matches no file", quoted(pattern)),
                  "check the pattern and the current directory");
    }
  }
  return files;
}

}  // namespace gpuseat::batch
