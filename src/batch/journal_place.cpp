#include "batch/journal_place.h"

#include <fcntl.h>

#include <filesystem>
#include <set>

#include "batch/journal.h"
#include "os/files.h"

namespace gpuseat::batch {
namespace {

namespace fs = std::filesystem;

fs::path plain_path(const std::string& path) {
  const fs::path plain = fs::path(path).lexically_normal();
  return plain.has_filename() || !plain.has_relative_path() ? plain : plain.parent_path();
}

/// Empty for a journal of release 0.1.0, which the first origin to come takes for its own.
std::string origin_of(const std::string& directory) {
  return os::exists(directory + "/journal") ? os::read_file(directory + "/origin").value_or("") : "";
}

void add_made_directories(const std::string& journal, std::set<fs::path>& own) {
  const std::string made = os::read_file(journal + "/made", 1024 * os::kMebibyte).value_or("");
  for (std::size_t start = 0, end = 0; (end = made.find('\0', start)) != std::string::npos; start = end + 1)
    own.insert(plain_path(os::absolute_path(made.substr(start, end - start))));
}

}  // namespace

JournalPlace place_in(const std::string& directory, const std::string& workdir) {
  // Seen from the journal, so that a project may be moved or mounted elsewhere.
  const fs::path from = fs::path(os::real_path(".")).lexically_relative(os::real_path(directory));
  const std::string origin = sformat("directory {}\nworkdir {}\n", plain_path(from).string(),
                                     plain_path(workdir.empty() ? "." : workdir).string());
  if (const std::string first = origin_of(directory); first.empty() || first == origin)
    return {directory, origin};
  const std::string other = sformat("{}/other-{}", directory, digest(origin).substr(8));
  return {other, origin, !os::exists(other + "/journal")};
}

std::string running_or_first(const std::string& directory) {
  for (const std::string& other :
       JournalLocks(directory, O_RDONLY).has_batch() ? Strings() : os::list_directory(directory, "other-")) {
    if (JournalLocks(directory + "/" + other, O_RDONLY).has_batch()) return directory + "/" + other;
  }
  return directory;
}

bool settle_origin(const std::string& directory, const std::string& origin) {
  const std::string first = origin_of(directory);
  if (first.empty()) {
    os::write_user_file(directory + "/origin.new", origin);
    std::error_code failure;
    fs::rename(directory + "/origin.new", directory + "/origin", failure);
    return !failure;
  }
  return first == origin;
}

std::string directory_for_command(const TaskList& tasks) {
  return sformat("batch-{}.gpuseat", tasks.digest().substr(8));
}

std::string directory_for_stream(const TaskList& tasks) {
  std::string best = directory_for_command(tasks);
  int most = 0;
  for (const std::string& name : os::exists(best) ? Strings() : os::list_directory(".", "batch-")) {
    if (!name.ends_with(".gpuseat")) continue;
    try {
      const int known = tasks.size() - Journal(name, tasks, {}).count(Outcome::kPending);
      if (known > most) std::tie(best, most) = std::tie(name, known);
    } catch (const Error&) {
      continue;  // another user's, or a later release's
    }
  }
  return best;
}

void make_task_directory(const std::string& journal, const std::string& directory) {
  fs::path top;
  for (fs::path path = plain_path(directory); path.has_relative_path() && !os::exists(path);
       path = path.parent_path())
    top = path;
  if (top.empty()) return;
  const os::Descriptor made = os::Descriptor::open(journal + "/made", O_WRONLY | O_CREAT | O_APPEND, 0666);
  // If either fails, so does the task, and its log says why.
  if (made.write_all(top.string() + '\0')) os::make_directories(directory);
}

Strings without_own_files(Strings files, const std::string& journal, const Strings& others) {
  std::set<fs::path> own{plain_path(os::absolute_path(journal))};
  for (const std::string& other : others) own.insert(plain_path(os::absolute_path(other)));
  add_made_directories(journal, own);
  for (const std::string& other : os::list_directory(journal, "other-"))
    add_made_directories(sformat("{}/{}", journal, other), own);
  const fs::path here = fs::current_path();
  // Nothing that holds the current directory is ours alone, as with `--journal .`.
  for (fs::path path = here; path.has_relative_path(); path = path.parent_path()) own.erase(path);
  return filtered(std::move(files), [&](const std::string& file) {
    for (fs::path path = plain_path(here / file); path.has_relative_path() && path != here;
         path = path.parent_path()) {
      if (own.contains(path) || (path.extension() == ".gpuseat" && os::exists(path / "journal")))
        return false;
    }
    return true;
  });
}

std::uint64_t directory_hash(const std::string& directory) {
  return stable_hash(plain_path(directory).native());
}

}  // namespace gpuseat::batch
