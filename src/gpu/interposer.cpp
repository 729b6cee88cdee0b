#include "gpu/interposer.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/lists.h"
#include "driver/variables.h"
#include "os/files.h"
#include "os/runtime_directory.h"
#include "os/spawn.h"

namespace gpuseat::gpu {
namespace {

constexpr const char* kLoaderPath = "LD_LIBRARY_PATH";
constexpr std::string_view kDriverName = "libcuda.so.1";
constexpr std::string_view kLinksPrefix = "interposer-";
constexpr std::array kJobVariables{driver::kSyncVariable,   driver::kPageVariable, driver::kNumbersVariable,
                                   driver::kMemoryVariable, driver::kGateVariable, driver::kReaperVariable};

std::string interposer_path() { return sformat("{}/{}", os::own_prefix(), kInterposerFile); }

bool is_in_links(std::string_view path) {
  const std::size_t at = path.find(sformat("/{}", kLinksPrefix));
  return at != std::string_view::npos && contains(path.substr(0, at), "/gpuseat-");
}

/// Empty entries and spaces mean something to the loader, so the rest stays as it is written.
std::optional<std::string> users_loader_path(const Environment& env) {
  const std::string path = env.get(kLoaderPath);
  Strings kept;
  for (std::size_t start = 0; env.has(kLoaderPath) && start <= path.size();) {
    const std::string entry = path.substr(start, path.find(':', start) - start);
    if (!is_in_links(entry)) kept.push_back(entry);
    start += entry.size() + 1;
  }
  return kept.empty() ? std::nullopt : std::optional(join(kept, ":"));
}

/// Asks the loader as ldd does, which runs none of the driver's code.
std::optional<std::string> find_driver(const std::string& loader_path) {
  Environment env;
  env.apply({{kLoaderPath, loader_path},
             {"LD_TRACE_LOADED_OBJECTS", "1"},
             {"LD_PRELOAD", std::string(kDriverName)}});
  const std::string start = sformat("{} => ", kDriverName);
  for (const std::string& line :
       split(os::run_helper({{"/proc/self/exe"}, env}, os::Deadline::after(60)).output, '\n')) {
    if (line.starts_with(start) && contains(line, " (0x"))
      return os::absolute_path(line.substr(start.size(), line.rfind(" (0x") - start.size()));
  }
  return std::nullopt;
}

bool make_link(const std::string& target, const std::string& directory, std::string_view name) {
  return ::symlink(target.c_str(), sformat("{}/{}", directory, name).c_str()) == 0 || errno == EEXIST;
}

/// The name ends in a secret. Launchers copy LD_LIBRARY_PATH to other nodes, where another user could
/// otherwise put libraries at that path.
std::optional<std::string> make_links(const os::RuntimeDirectory& runtime, const std::string& driver) {
  const std::string library = interposer_path();
  // The loader splits its list at the first two and expands the third, and knows no quotes.
  if (runtime.path().find_first_of(":;$") != std::string::npos || !runtime.is_trusted()) return std::nullopt;
  const std::string prefix = sformat("{}{}-", kLinksPrefix, digest(library + "\n" + driver));
  const Strings made = os::list_directory(runtime.path(), prefix);
  std::string directory = runtime.file(made.empty() ? prefix + "XXXXXX" : made.front());
  if (made.empty() && ::mkdtemp(directory.data()) == nullptr) return std::nullopt;
  // The driver's link comes before the library's, since the library does not load without it.
  const bool linked =
      os::Descriptor::open(sformat("{}/{}", directory, driver::kAccountFile), O_RDWR | O_CREAT) &&
      make_link(driver, directory, driver::kRealDriver) && make_link(library, directory, kDriverName) &&
      make_link(library, directory, "libcuda.so");
  return linked ? std::optional(directory) : std::nullopt;
}

}  // namespace

bool has_interposer() { return os::exists(interposer_path()); }

bool has_foreign_injection(const Environment& env) {
  const std::string injected = env.get(kInjectionVariable);
  return !injected.empty() && !is_in_links(injected);
}

EnvironmentChanges interpose(const Environment& env, const std::string& runtime_parent) {
  const std::string own = users_loader_path(env).value_or("");
  // A batch asks for each task.
  static std::map<std::string, std::optional<std::string>> drivers;
  if (!drivers.contains(own)) drivers[own] = find_driver(own);
  const std::optional<std::string>& driver = drivers[own];
  const auto links = driver ? make_links(os::RuntimeDirectory(runtime_parent), *driver) : std::nullopt;
  if (!links) return {};
  EnvironmentChanges changes{{kLoaderPath, own.empty() ? *links : sformat("{}:{}", *links, own)}};
  if ((env.has(driver::kSyncVariable) || env.has(driver::kNumbersVariable)) && !has_foreign_injection(env))
    changes[kInjectionVariable] = sformat("{}/{}", *links, kDriverName);
  return changes;
}

bool has_interposer_job(const Environment& env) {
  return std::ranges::any_of(kJobVariables, [&](const char* name) { return env.has(name); });
}

std::string library_to_load(const Environment& env) {
  const std::string path = env.get(kLoaderPath);
  const std::string links = path.substr(0, path.find(':'));
  return env.has(driver::kPageVariable) && is_in_links(links) ? sformat("{}/{}", links, kDriverName) : "";
}

void respell_mask(Environment& env, driver::Spelling wanted) {
  if (!env.has(driver::kNumbersVariable) || !env.has(driver::kMaskVariable)) return;
  std::string mask;
  driver::respell(env.get(driver::kMaskVariable), env.get(driver::kNumbersVariable), wanted,
                  [&](std::string_view piece) { mask += piece; });
  env.set(driver::kMaskVariable, mask);
}

EnvironmentChanges without_interposer(const Environment& env) {
  EnvironmentChanges changes;
  for (const char* name : kJobVariables) {
    if (env.has(name)) changes[name] = std::nullopt;
  }
  if (is_in_links(env.get(kLoaderPath))) changes[kLoaderPath] = users_loader_path(env);
  if (is_in_links(env.get(kInjectionVariable))) changes[kInjectionVariable] = std::nullopt;
  return changes;
}

}  // namespace gpuseat::gpu
