#include "tune/confinement.h"

#include <unistd.h>

#include "base/word_list.h"
#include "launch/environment.h"
#include "os/files.h"
#include "os/runtime_directory.h"

namespace gpuseat::tune {
namespace {

constexpr std::string_view kSystemPlaces = "/dev /proc /sys";
/// Compiled kernels are kept there, and the warm-up is to fill them.
constexpr std::string_view kCachesAtHome = ".cache .nv .triton .cupy .keras .config/matplotlib";
constexpr std::string_view kCacheVariables =
    "*_CACHE *_CACHE_DIR *_CACHE_PATH *_CACHE_HOME HF_HOME TORCH_HOME";

bool is_within(const std::string& path, const std::string& directory) {
  const std::string real = os::real_path(directory);
  return (os::real_path(path) + "/").starts_with(real.ends_with('/') ? real : real + "/");
}

Strings caches(const Environment& env) {
  Strings places;
  for (const std::string& name : env.has("HOME") ? words(kCachesAtHome) : Strings())
    places.push_back(sformat("{}/{}", env.get("HOME"), name));
  for (const std::string& entry : env.entries()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (is_listed(kCacheVariables, name) && env.get(name).starts_with('/')) places.push_back(env.get(name));
  }
  return filtered(places, [](const std::string& place) { return !is_within(".", place); });
}

Strings writable_places(const TuneOptions& options, const launch::Launch& launch,
                        const Workspace& workspace) {
  const Plan& plan = launch.plan;
  Strings places = words(kSystemPlaces);
  append(places, options.writable);
  append(places, caches(launch.env));
  // MPS's clients write to its pipes, and the ranks of an MPI job to the ledger.
  append(places,
         {workspace.path(""), workspace.temporary(), os::RuntimeDirectory(plan.options.runtime_parent).path(),
          plan.options.ledger_directory.empty() ? "/run/lock" : plan.options.ledger_directory});
  if (plan.mps.foreign) places.push_back(plan.mps.foreign->directory);
  return places;
}

/// The paths in an argument that lead out of a copy's directory, be it a flag, a list or a shell's text.
Strings outside_paths(std::string argument, const Environment& env) {
  Strings found;
  if (argument.starts_with('/') && os::exists(argument)) return {argument};
  std::erase_if(argument, [](char letter) { return letter == '{' || letter == '}' || letter == '"'; });
  std::ranges::replace_if(
      argument,
      [](char letter) {
        return contains("'=,:;<>|&()", {&letter, 1});
      },
      ' ');
  for (std::string word : words(argument)) {
    const std::size_t slash = std::min(word.find('/'), word.size());
    // In a copy, PWD is its own directory.
    if (word.starts_with('$') && !word.starts_with("$PWD"))
      word.replace(0, slash, env.get(word.substr(1, slash - 1)));
    if (word.starts_with('~')) word.replace(0, slash, env.get("HOME"));
    if (word.starts_with('-') && slash == 2) word.erase(0, 2);
    if (word.starts_with('/') || word.starts_with("../")) found.push_back(word);
  }
  return found;
}

bool could_be_overwritten(const std::string& path) {
  const auto status = os::file_status(path);
  // A name that is no file may be a prefix, to which the program adds endings.
  if (!status) {
    const std::size_t slash = path.rfind('/');
    return slash > 0 && ::access(path.substr(0, slash).c_str(), W_OK) == 0;
  }
  const bool is_program = S_ISREG(status->st_mode) &&
                          ((status->st_mode & S_IXUSR) != 0 || is_listed("*.py *.sh *.sif *.simg", path));
  return path != "/" && !is_program && ::access(path.c_str(), W_OK) == 0;
}

void refuse_outside_paths(const Strings& command, const Strings& writable, const Environment& env) {
  for (const std::string& argument : command) {
    for (const std::string& path : outside_paths(argument, env)) {
      const auto has_it = [&](const std::string& place) { return is_within(path, place); };
      if (!could_be_overwritten(path) || std::ranges::any_of(writable, has_it)) continue;
      throw Error(sformat("every copy would get {}, and here tune cannot keep them from writing over it",
                          quoted(path)),
                  "give a name without a directory, or pass --writable with the path if they only read it or "
                  "may change it");
    }
  }
}

}  // namespace

Confinement::Confinement(const TuneOptions& options, const Strings& command, const launch::Launch& launch,
                         const Workspace& workspace) {
  // Behind the fence they could not be made.
  if (const std::string home = launch.env.get("HOME"); os::exists(home)) {
    for (const char* name : {"/.cache", "/.nv"}) os::make_directories(home + name);
  }
  const Strings writable = writable_places(options, launch, workspace);
  // Landlock forbids a container's mounts, and does not reach the ranks that a scheduler's daemons start.
  const bool can_fence = !launch::needs_of(launch, command).has(programs::kContainer) &&
                         !(options.mpi && launch.job.scheduler != rank::Scheduler::kNone);
  if (can_fence && !fence_.emplace(writable).works()) fence_.reset();
  if (!fence_) refuse_outside_paths(command, writable, launch.env);
}

}  // namespace gpuseat::tune
