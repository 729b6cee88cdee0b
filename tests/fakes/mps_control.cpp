// A stand-in for nvidia-cuda-mps-control that behaves as the real one was seen to: `-d` returns before the
// daemon listens, the daemon keeps inherited descriptors, an unknown command is answered with status 0,
// `quit` waits for the last client and leaves its sockets behind, and a long directory fails without a word.
//
// A client is a process that connects to `control`, sends "client PID" and keeps the connection open.
// FAKE_MPS_JOURNAL names a file that gets a line for each event. FAKE_MPS names faults:
// refuses, dies, mute, slow, no-server, initializing, fault, old, stubborn. With cleaned-at-COMMAND, the
// first daemon loses its socket as it gets that command.
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "base/environment.h"
#include "base/lists.h"
#include "os/binding.h"
#include "os/files.h"
#include "os/local_socket.h"
#include "os/spawn.h"

namespace {

using namespace gpuseat;
using os::Descriptor;

std::string variable(const char* name) { return Environment::current().get(name); }
bool has_fault(const std::string& name) { return holds(words(variable("FAKE_MPS")), name); }
os::Deadline forever() { return os::Deadline(os::Milliseconds(3600000)); }

std::string pipe_directory() {
  const std::string named = variable("CUDA_MPS_PIPE_DIRECTORY");
  return named.empty() ? "/tmp/nvidia-mps" : named;
}

void append_line(const std::string& path, const std::string& line) {
  static_cast<void>(Descriptor::open(path, O_WRONLY | O_CREAT | O_APPEND).write_all(line + "\n"));
}

void journal(const std::string& line) { append_line(variable("FAKE_MPS_JOURNAL"), line); }
void log(const std::string& line) { append_line(variable("CUDA_MPS_LOG_DIRECTORY") + "/control.log", line); }

class Daemon {
 public:
  int run() {
    log("Starting control daemon using socket " + directory_ + "/control");
    if (has_fault("dies")) {
      log("An error that the stand-in made up");
      return 1;
    }
    if (has_fault("slow")) ::usleep(300000);
    os::replace_file(pid_file(), std::to_string(::getpid()));
    ::unlink((directory_ + "/control").c_str());
    const Descriptor listener = os::listen_at(directory_ + "/control");
    while (has_fault("mute")) ::pause();
    while (quitters_.empty() || !clients_.empty()) {
      std::vector<pollfd> events{{listener.get(), POLLIN, 0}};
      for (const auto& client : clients_) events.push_back({client.second.get(), POLLIN, 0});
      ::poll(events.data(), events.size(), -1);
      std::erase_if(clients_, [](const auto& client) {
        return client.second.wait_readable(os::Deadline(os::Milliseconds(0)));
      });
      if (Descriptor connection = os::accept_from(listener)) serve(std::move(connection));
    }
    if (server_ > 0 && ::kill(server_, SIGKILL) == 0) ::waitpid(server_, nullptr, 0);
    ::unlink(pid_file().c_str());
    log("Exit with status 0");
    for (const Descriptor& quitter : quitters_) os::send_message(quitter, "\n");
    return 0;
  }

 private:
  [[nodiscard]] std::string pid_file() const { return directory_ + "/nvidia-cuda-mps-control.pid"; }

  void start_server() {
    if (has_fault("no-server")) return log("Server 1 exited with status 1");
    if (server_ > 0) return;
    const pid_t daemon = ::getpid();
    server_ = os::fork_child([&] {
      os::keep_only_descriptors({0, 1, 2});
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      while (::getppid() == daemon) ::pause();
      return 0;
    });
    journal(sformat("server {} {}", server_, directory_));
  }

  void serve(Descriptor connection) {
    const Strings command = words(os::receive_message(connection, forever()).value_or(""));
    if (command.empty()) return;
    journal(sformat("{} {}", join(command, " "), directory_));
    if (has_fault("cleaned-at-" + command[0]) &&
        !contains(os::read_file(variable("FAKE_MPS_JOURNAL")).value_or(""), "\ncleaned\n")) {
      journal("cleaned");
      ::unlink((directory_ + "/control").c_str());
    }
    if (command[0] == "client") {
      log(sformat("NEW CLIENT {} from user {}", command.back(), ::geteuid()));
      start_server();
      os::send_message(connection, sformat("{} {}", server_, state()));
      clients_[command.back()] = std::move(connection);
    } else if (command[0] == "quit" && !has_fault("stubborn")) {
      quitters_.push_back(std::move(connection));
    } else {
      os::send_message(connection, answer(command) + "\n");
    }
  }

  [[nodiscard]] std::string state() const {
    if (has_fault("fault") || os::exists(directory_ + "/fault")) return "FAULT";
    return has_fault("initializing") && status_questions_ < 4 ? "INITIALIZING" : "ACTIVE";
  }

  std::string answer(const Strings& command) {
    const std::string& verb = command[0];
    if (verb == "start_server") start_server();
    if (verb == "set_default_active_thread_percentage") share_ = to_double(command.back()).value_or(share_);
    if (verb == "set_active_thread_percentage") share_ = to_double(command.back()).value_or(share_);
    if (verb == "set_device_pinned_mem_limit") memory_limit_ = command.back();
    if (verb == "get_device_pinned_mem_limit") return memory_limit_;
    if (verb == "start_server" || verb == "quit" || contains(verb, "pinned_mem_limit")) return "";
    if (verb == "get_server_list") return server_ > 0 ? std::to_string(server_) : "";
    if (contains(verb, "active_thread_percentage")) return sformat("{:.1f}", share_);
    if (verb == "terminate_client") return "0";
    if (verb == "device_query" && !has_fault("old")) return "Default\n0 " + variable("CUDA_VISIBLE_DEVICES");
    if (verb == "get_server_status" && !has_fault("old")) {
      ++status_questions_;
      return state();
    }
    if (verb != "get_client_list") return sformat("Unknown command \"{}\"", verb);
    Strings pids;
    for (const auto& client : clients_) pids.push_back(client.first);
    return join(pids, "\n");
  }

  std::string directory_ = pipe_directory();
  double share_ = to_double(variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE")).value_or(100);
  std::string memory_limit_;
  pid_t server_ = 0;
  int status_questions_ = 0;
  std::map<std::string, Descriptor> clients_;
  std::vector<Descriptor> quitters_;
};

int start_daemon() {
  if (pipe_directory().size() > 87 || has_fault("refuses")) return 1;
  if (os::has_listener(pipe_directory() + "/control")) {
    std::puts("An instance of this daemon is already running");
    return 1;
  }
  os::fork_detached([] {
    journal(sformat("daemon {} {} mask={} cpus={} protocol={} descriptors={}", ::getpid(), pipe_directory(),
                    variable("CUDA_VISIBLE_DEVICES"), os::affinity().value_or(IdSet()).list(),
                    variable("CUDA_MPS_PROTOCOL_VERSION"), os::list_directory("/proc/self/fd").size() - 1));
    return Daemon().run();
  });
  return 0;
}

int send_commands() {
  for (const std::string& command :
       split(trim(Descriptor(STDIN_FILENO).read_all(os::kMebibyte).value_or("")), '\n')) {
    const Descriptor connection = os::connect_to(pipe_directory() + "/control");
    const auto reply = connection && os::send_message(connection, command)
                           ? os::receive_message(connection, forever())
                           : std::nullopt;
    if (!reply) {
      std::puts("Cannot find MPS control daemon process");
      return 1;
    }
    if (!trim(*reply).empty()) std::puts(std::string(trim(*reply)).c_str());
  }
  return 0;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return count > 1 && std::string_view(arguments[1]) == "-d" ? start_daemon() : send_commands();
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
