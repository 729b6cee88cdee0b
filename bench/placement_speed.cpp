// Times the placement function on a node of 288 cores and 4 GPUs, beside one start of `taskset -c 0 true`.
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <functional>

#include "support/nodes.h"
#include "support/rules.h"

namespace {

using namespace gpuseat;

double median_microseconds(const std::function<void()>& work) {
  std::vector<double> times;
  for (int run = 0; run < 501; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    times.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void start_taskset() {
  Strings text{"taskset", "-c", "0", "/bin/true", "LC_ALL=C"};
  const std::array<char*, 5> command{text[0].data(), text[1].data(), text[2].data(), text[3].data(), nullptr};
  const std::array<char*, 2> env{text[4].data(), nullptr};
  pid_t child = 0;
  if (::posix_spawnp(&child, command[0], nullptr, nullptr, command.data(), env.data()) == 0)
    ::waitpid(child, nullptr, 0);
}

}  // namespace

int main() {
  const Node node = test::make_node({4, 1, 72, 1, {0, 1, 2, 3}});
  const double taskset = median_microseconds(start_taskset);
  std::puts(sformat("taskset: {:.0f} us\nranks  placement  per rank  against taskset", taskset).c_str());
  for (const int ranks : {4, 16, 64, 255, 256, 1024, 4096}) {
    const double time = median_microseconds([&] { test::plan_for(node, ranks, node.cpus(), {0, 1, 2, 3}); });
    std::puts(sformat("{:>5}  {:>6.0f} us  {:>5.2f} us  {:.2f}", ranks, time, time / ranks, time / taskset)
                  .c_str());
  }
}
