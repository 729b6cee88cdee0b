#include "exec/program.h"

#include <unistd.h>

#include <cerrno>

#include "os/files.h"
#include "os/spawn.h"

namespace gpuseat::exec {

ProgramStart::ProgramStart(const Program& program)
    : program_(program),
      arguments_(program.command),
      entries_(program.env.entries()),
      argument_list_(os::pointers(arguments_)),
      entry_list_(os::pointers(entries_)),
      path_(arguments_.front()) {
  // execvpe would look on this process's PATH.
  const auto search = program.env.find("PATH");
  const char* own = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe)
  if (search && !contains(path_, "/") && (own == nullptr || *search != own))
    path_ = os::find_program(path_, *search).value_or(path_);
}

bool ProgramStart::take_seat() {
  if (!program_.directory.empty() && ::chdir(program_.directory.c_str()) != 0) directory_refused_ = errno;
  bound_ = os::bind(program_.binding);
  return directory_refused_ == 0 && bound_.succeeded();
}

void ProgramStart::execute() {
  ::execvpe(path_.c_str(), argument_list_.data(), entry_list_.data());
  program_refused_ = errno;
}

std::optional<Error> ProgramStart::failure() const {
  const std::string& name = program_.command.front();
  if (directory_refused_ != 0) {
    return Error(sformat("cannot enter {}: {}", quoted(program_.directory), errno_text(directory_refused_)),
                 "name a directory that you can make");
  }
  if (!bound_.succeeded()) return os::bind_error(program_.binding, bound_);
  if (program_refused_ == 0) return std::nullopt;
  if (program_refused_ == ENOENT || program_refused_ == ENOTDIR) {
    return Error(sformat("cannot find the program {}", quoted(name)),
                 contains(name, "/") ? "check its path, and for a script its first line"
                                     : "check PATH, or write ./ before a program in this directory",
                 kStatusNotFound);
  }
  return Error(sformat("cannot run {}: {}", quoted(name), errno_text(program_refused_)),
               "check that it is a program and may be executed", kStatusNotExecutable);
}

void become(const Program& program, const std::function<void(int)>& on_preference_refused) {
  ProgramStart start(program);
  if (start.take_seat()) {
    if (start.preference_refused() != 0) on_preference_refused(start.preference_refused());
    start.execute();
  }
  throw Error(start.failure().value());
}

}  // namespace gpuseat::exec
