// Runs a command as a task with a page, and does for each line of its input what the engine would:
// hold, line, company (all renewed until undone), go, alone, retry, fail, or read, which prints the page as
// JSON. The task writes all to standard error. Once the input and the task have ended, it prints a last
// reading.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "meter/page.h"
#include "os/spawn.h"

namespace {

using namespace gpuseat;

std::string lack_json(const meter::Lack& lack) {
  return sformat(R"({{"error":{},"is_context":{},"mib":{},"held_mib":{}}})", lack.error, lack.is_context,
                 lack.bytes >> 20, lack.held_bytes >> 20);
}

void show(const meter::PageReading& page) {
  Strings waiting;
  for (const meter::Lack& lack : page.waiting) waiting.push_back(lack_json(lack));
  std::puts(sformat(R"({{"processes":{},"contexts":{},"kernels":{},"graphs":{},"launched":{},"held":{},)"
                    R"("opening":{},)"
                    R"("waiting":[{}],"failed_allocations":{},"failed_contexts":{},"last_failure":{}}})",
                    page.processes, page.contexts, page.kernels, page.graphs, page.first_launch.has_value(),
                    page.held_seconds, page.is_opening, join(waiting, ","), page.failed_allocations,
                    page.failed_contexts, page.last_failure ? lack_json(*page.last_failure) : "null")
                .c_str());
  static_cast<void>(std::fflush(stdout));
}

void serve(meter::Page& page) {
  const os::Descriptor input(STDIN_FILENO);
  bool holds = false;
  bool is_in_line = false;
  bool has_company = false;
  for (std::string line;;) {
    char letter = 0;
    if (input.wait_readable(os::Deadline::after(0.05)) && ::read(input.get(), &letter, 1) != 1) return;
    const std::string order = letter == '\n' ? std::exchange(line, "") : "";
    if (letter > '\n') line += letter;
    holds = order == "hold" || (holds && order != "go");
    is_in_line = order == "line" || (is_in_line && order != "go");
    has_company = order == "company" || (has_company && order != "alone");
    holds ? page.hold() : page.let_go();
    page.set_in_line(is_in_line);
    page.set_company(has_company);
    if (order == "retry") page.retry();
    if (order == "fail") page.let_fail();
    if (order == "read") show(page.read());
  }
}

}  // namespace

int main(int count, char** words) {
  meter::Page page;
  Environment env = Environment::current();
  env.apply(page.environment(env, env.get("GPUSEAT_RUNTIME_DIR")));
  const pid_t task = os::fork_child([&] {
    os::keep_only_descriptors({-1, STDERR_FILENO, STDERR_FILENO});
    return os::execute({words + 1, words + count}, env);
  });
  serve(page);
  int status = 0;
  ::waitpid(task, &status, 0);
  show(page.read());
  return os::shell_status(status);
}
