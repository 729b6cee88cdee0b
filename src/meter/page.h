#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"

namespace gpuseat::driver {
struct SharedPage;
}

namespace gpuseat::meter {

/// An allocation or a context that the driver refused for lack of memory or of MPS clients.
struct Lack {
  int error = 0;                ///< the driver's: 2 for memory, 808 or 809 for MPS
  bool is_context = false;      ///< else it is an allocation
  std::int64_t bytes = 0;       ///< asked for; 0 for a context
  std::int64_t held_bytes = 0;  ///< what that process had allocated already. With `bytes`: could it ever fit?
  double since = 0;             ///< when it first failed, by Page::now()

  [[nodiscard]] bool of_memory() const { return error == 2; }
};

/// Counts are of all the task's processes, since it started.
struct PageReading {
  int processes = 0;  ///< that have started CUDA through the library
  int contexts = 0;
  std::uint64_t kernels = 0;
  std::uint64_t graphs = 0;
  std::optional<double> first_launch;  ///< by Page::now()
  double held_seconds = 0;             ///< in which a launch was waiting for let_go(), up to this moment
  std::vector<Lack> waiting;           ///< for retry() or let_fail()
  /// Those that the program has been told of. PyTorch, JAX and cuDNN fail some on purpose, and recover.
  int failed_allocations = 0;
  int failed_contexts = 0;
  std::optional<Lack> last_failure;
  bool is_opening = false;  ///< a call starts CUDA, or makes or ends a context, or waits in line to
  int lost_kernels = 0;     ///< whose code found no room, which the driver does not try again

  [[nodiscard]] bool loaded() const { return processes > 0; }
  [[nodiscard]] std::uint64_t launches() const { return kernels + graphs; }
};

/// The memory that the engine shares with the library inside one task's processes. Only this user can attach
/// it, it takes no descriptor, and the kernel removes it with the last process that has it.
///
/// hold(), set_in_line(true) and set_company(true) are leases: each runs out after kLeaseSeconds unless it is
/// called again. Reading and renewing make no system call.
class Page {
 public:
  static constexpr double kLeaseSeconds = 0.9;

  /// Where the kernel gives no shared memory, the page is one that no task ever loads.
  Page();
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;
  /// Lets go of all that waits.
  ~Page();

  /// What must change in a task's finished environment so that it loads the library and finds this page.
  /// Nothing where there is no NVIDIA driver. Ask placement::sync_obstacle() first: it knows of containers,
  /// profilers and --interpose off. `runtime_parent` is that of the options.
  [[nodiscard]] EnvironmentChanges environment(const Environment& env,
                                               const std::string& runtime_parent) const;

  [[nodiscard]] PageReading read() const;
  /// Seconds of the steady clock.
  static double now();

  /// Each of the task's next launches waits. Its other threads, and work that is on the GPU, go on.
  void hold();
  void let_go();

  /// While the task is in line, a call that would open the card waits, for five seconds at most.
  void set_in_line(bool is_in_line);

  /// While the task has company, a call that meets a Lack waits. Without, it fails as it would bare.
  void set_company(bool has_company);
  /// The calls that wait try again, and wait on if they fail again.
  void retry();
  /// The calls that wait now fail. Later ones wait again, as does PyTorch's after it has freed its cache.
  void let_fail();

 private:
  driver::SharedPage* page_ = nullptr;
  int id_ = -1;
};

}  // namespace gpuseat::meter
