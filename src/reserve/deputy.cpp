#include "reserve/deputy.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/spawn.h"

namespace gpuseat::reserve {
namespace {

/// Guards that end at once, time after time, will not do better later.
constexpr int kMostShortLives = 60;
constexpr double kShortLifeSeconds = 1;

/// Also waits for its mover, which finishes the move that it is making.
bool ended_well(pid_t guard) {
  bool well = false;
  int status = 0;
  for (pid_t child = 0; (child = TEMP_FAILURE_RETRY(::wait(&status))) > 0;)
    well = well || (child == guard && status == 0);
  return well;
}

}  // namespace

void watch_over(const std::function<int(const os::Channel& deputy, os::Descriptor file)>& guard,
                const std::function<void()>& once_started) {
  ::prctl(PR_SET_NAME, "gpuseat-deputy");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  os::Descriptor file;
  for (int short_lives = 0; short_lives < kMostShortLives;) {
    const os::Stopwatch life;
    auto ends = os::Channel::make();
    const pid_t child = os::fork_child([&] {
      ::prctl(PR_SET_NAME, "gpuseat-guard");
      ends.first.close();
      return guard(ends.second, std::move(file));
    });
    ends.second.close();
    if (!file) once_started();
    while (auto message = ends.first.receive()) file = std::move(message->files.at(0));
    if (ended_well(child) || !file) return;
    short_lives = life.seconds() < kShortLifeSeconds ? short_lives + 1 : 0;
    ::poll(nullptr, 0, short_lives * short_lives);
  }
}

}  // namespace gpuseat::reserve
