#include "tune/workspace.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <map>

#include "base/lists.h"
#include "os/files.h"

namespace gpuseat::tune {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "gpuseat-tune-";
constexpr std::size_t kMostInputFiles = 100000;

bool is_below_here(const fs::path& path) {
  return path.is_relative() && !path.empty() && *path.lexically_normal().begin() != "..";
}

std::string new_directory(const std::string& parent, const std::string& remedy) {
  std::string name = sformat("{}/{}XXXXXX", parent, kPrefix);
  if (!os::make_directories(parent) || ::mkdtemp(name.data()) == nullptr) {
    const std::string reason = errno_text(errno);
    throw Error(sformat("cannot make a directory in {}: {}", quoted(parent), reason), remedy);
  }
  return os::real_path(name);
}

}  // namespace

Workspace::Workspace(const TuneOptions& options, const Strings& words, const Environment& env)
    : keeps_all_(!options.workdir.empty()) {
  try {
    for (const std::string& input : options.inputs) add_input(input);
    for (const std::string& word : words) {
      for (const std::string& name : {word, word.substr(word.find('=') + 1)}) {
        if (std::error_code unfit; is_below_here(name) && fs::is_regular_file(name, unfit)) add_input(name);
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(
        sformat("cannot read the input {}: {}", quoted(error.path1().string()), error.code().message()),
        "leave it out of --input");
  }
  // Beside the user's files, since the file system is part of what is measured.
  root_ = new_directory(keeps_all_ ? options.workdir : ".", "name another place with --workdir");
  try {
    temporary_ =
        new_directory(env.get("TMPDIR").empty() ? "/tmp" : env.get("TMPDIR"), "set TMPDIR to another place");
  } catch (const Error&) {
    os::remove_tree(root_);
    throw;
  }
}

Workspace::~Workspace() {
  os::remove_tree(temporary_);
  if (!kept_) os::remove_tree(root_);
}

void Workspace::add_input(const fs::path& input) {
  const fs::path target = is_below_here(input) ? input.lexically_normal() : fs::canonical(input).filename();
  copies_.emplace_back(input, target);
  if (!fs::is_directory(input)) return;
  for (fs::recursive_directory_iterator entry(input, fs::directory_options::follow_directory_symlink), end;
       entry != end; ++entry) {
    if (entry->path().filename().string().starts_with(kPrefix)) {
      entry.disable_recursion_pending();
    } else if (entry->is_directory() || entry->is_regular_file()) {
      copies_.emplace_back(entry->path(), target / entry->path().lexically_relative(input));
    }
    // The directory itself is not one of its files.
    if (copies_.size() > kMostInputFiles + 1)
      throw Error(sformat("--input has more than {} files", kMostInputFiles),
                  "give large data that is only read by its absolute path");
  }
}

std::string Workspace::prepare(const std::string& name) const {
  const fs::path directory = root_ / name;
  try {
    fs::create_directories(directory);
    for (const auto& [from, to] : copies_) {
      const bool is_directory = fs::is_directory(from);
      fs::create_directories(is_directory ? directory / to : (directory / to).parent_path());
      if (!is_directory && fs::copy_file(from, directory / to, fs::copy_options::skip_existing))
        fs::last_write_time(directory / to, fs::last_write_time(from));
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(
        sformat("cannot copy the inputs to {}: {}", quoted(directory.string()), error.code().message()),
        "free some space, or name another place with --workdir");
  }
  return directory;
}

Strings Workspace::written(const std::string& directory) const {
  std::vector<std::pair<fs::file_time_type, std::string>> files;
  std::map<std::string, fs::path> sources;
  for (const auto& [from, to] : copies_) sources.emplace((directory / to).lexically_normal(), from);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;
    const auto changed = entry->last_write_time(gone);
    const auto source = sources.find(entry->path().string());
    if (entry->is_regular_file(gone) &&
        (source == sources.end() || fs::last_write_time(source->second, gone) != changed))
      files.emplace_back(changed, entry->path());
  }
  std::sort(files.rbegin(), files.rend());
  Strings names;
  for (const auto& file : files) names.push_back(file.second);
  return names;
}

void Workspace::discard(const std::string& name) const {
  if (!keeps_all_) os::remove_tree(root_ / name);
}

}  // namespace gpuseat::tune
