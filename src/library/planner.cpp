#include "library/planner.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gpuseat/gpuseat.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "base/lists.h"
#include "library/failure.h"
#include "os/files.h"
#include "os/spawn.h"

namespace gpuseat::library {
namespace {

constexpr std::size_t kLongestOptions = 65536;

std::string find_own_program() {
  Dl_info self{};
  ::dladdr(reinterpret_cast<void*>(&find_own_program), &self);
  const std::string library = os::real_path(self.dli_fname == nullptr ? "" : self.dli_fname);
  return library.substr(0, library.rfind('/')) + "/../bin/gpuseat";
}

/// Found as the library is loaded, since a relative path would not survive a change of directory.
const std::string kOwnProgram = find_own_program();

std::string output_of(Strings command) {
  const os::Descriptor output = os::memory_file();
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)> owned(
      &actions, ::posix_spawn_file_actions_destroy);
  ::posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int reason = ::posix_spawn(&child, command.front().c_str(), &actions, nullptr,
                                   os::pointers(command).data(), environ);
  require(reason == 0, GPUSEAT_ERROR_SYSTEM,
          sformat("cannot run {}: {}", quoted(command.front()), errno_text(reason)),
          "keep the library in its installation, beside bin/gpuseat");
  // The caller may reap children or ignore them, so only the output tells how it went.
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  ::lseek(output.get(), 0, SEEK_SET);
  return output.read_all(256 * os::kMebibyte).value_or("");
}

}  // namespace

PlannerAnswer ask_planner(Strings arguments, const char* options) {
  const std::string_view flags = options == nullptr ? "" : options;
  require(flags.size() <= kLongestOptions, GPUSEAT_ERROR_ARGUMENT, "the options are longer than 64 KiB",
          "shorten them");
  arguments.insert(arguments.begin(), {kOwnProgram, "library"});
  append(arguments, words(flags));
  const Strings fields = split(output_of(arguments), '\0');
  PlannerAnswer answer;
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (fields[i] == "error") throw Error::relayed(fields[i + 1], GPUSEAT_ERROR_REFUSED);
    if (fields[i] == "end") return answer;
    if (fields[i] == "seat") answer.seats.emplace_back();
    (answer.seats.empty() ? answer.whole : answer.seats.back()).emplace(fields[i], fields[i + 1]);
  }
  throw Error(sformat("{} gave no answer", quoted(kOwnProgram)), "see whether `gpuseat plan` works",
              GPUSEAT_ERROR_SYSTEM);
}

const std::string& fact(const SeatFacts& facts, std::string_view key) {
  static const std::string nothing;
  const auto found = facts.find(key);
  return found == facts.end() ? nothing : found->second;
}

}  // namespace gpuseat::library
