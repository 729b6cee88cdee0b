#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/environment.h"
#include "base/lists.h"
#include "os/process.h"
#include "placement/seat_environment.h"

namespace gpuseat::mps {

using placement::kPipeVariable;
inline constexpr const char* kControlProgram = "nvidia-cuda-mps-control";
inline constexpr const char* kLogVariable = "CUDA_MPS_LOG_DIRECTORY";
inline constexpr const char* kDefaultDirectory = "/tmp/nvidia-mps";

/// Where a program with these variables looks for a daemon. Newer drivers put root's under /run.
Strings pipe_directories(const Environment& env);

/// What the control program's replies say. An unknown command is answered in words, with status 0.
Ints pids_in(const std::string& reply);
std::string state_in(const std::string& reply);
std::optional<double> share_in(const std::string& reply);

/// Talks to one daemon through NVIDIA's control program. Every answer is absent, or empty, when no daemon
/// gives one by the deadline.
class Control {
 public:
  Control(std::string program, const std::string& directory, Environment env);

  [[nodiscard]] std::optional<std::string> ask(const std::string& command,
                                               const os::Deadline& deadline) const;

  /// The pids of its servers. The daemon answers only once a server that is starting is up or has failed.
  [[nodiscard]] std::optional<Ints> servers(const os::Deadline& deadline) const;
  [[nodiscard]] Ints clients(int server, const os::Deadline& deadline) const;
  /// INITIALIZING, ACTIVE or FAULT; empty with drivers that lack the command.
  [[nodiscard]] std::string state(int server, const os::Deadline& deadline) const;
  /// The most that a new client gets: the running server's percentage, else the daemon's default.
  [[nodiscard]] std::optional<double> share(const Ints& servers, const os::Deadline& deadline) const;

  /// For the server's later clients, and for a server that replaces it. False unless the server then says so.
  [[nodiscard]] bool set_share(int server, int percent, const os::Deadline& deadline) const;
  [[nodiscard]] bool set_memory_limit(int server, int ordinal, std::int64_t mebibytes,
                                      const os::Deadline& deadline) const;
  /// Cancels the chosen clients' GPU work, after which a signal to them cannot harm the server's other
  /// clients.
  void terminate_clients(const std::function<bool(int)>& chosen, const os::Deadline& deadline) const;

 private:
  std::string program_;
  Environment env_;
};

struct DaemonProcess {
  os::ProcessId id;
  Environment env;
};

/// The process behind a pipe directory, if it is this user's and its pid file still tells the truth.
std::optional<DaemonProcess> daemon_process(const std::string& directory);

}  // namespace gpuseat::mps
