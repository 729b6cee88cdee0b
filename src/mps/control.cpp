#include "mps/control.h"

#include "gpu/interposer.h"
#include "os/files.h"
#include "os/spawn.h"

namespace gpuseat::mps {

Strings pipe_directories(const Environment& env) {
  if (const auto named = env.find(kPipeVariable)) return {*named};
  return {kDefaultDirectory, "/run/nvidia-mps"};
}

Ints pids_in(const std::string& reply) {
  Ints pids;
  for (const std::string& line : split(reply, '\n')) {
    if (const int pid = to_int(line).value_or(0); pid > 0) pids.push_back(pid);
  }
  return pids;
}

std::string state_in(const std::string& reply) { return words(reply).size() == 1 ? upper(trim(reply)) : ""; }

std::optional<double> share_in(const std::string& reply) { return to_double(trim(reply)); }

Control::Control(std::string program, const std::string& directory, Environment env)
    : program_(std::move(program)), env_(std::move(env)) {
  env_.apply(gpu::without_interposer(env_));
  env_.set(kPipeVariable, directory);
}

std::optional<std::string> Control::ask(const std::string& command, const os::Deadline& deadline) const {
  const os::Finished finished = os::run_helper({{program_}, env_, command + "\n"}, deadline);
  if (finished.status != 0) return std::nullopt;
  return std::string(trim(finished.output));
}

std::optional<Ints> Control::servers(const os::Deadline& deadline) const {
  const auto reply = ask("get_server_list", deadline);
  if (!reply) return std::nullopt;
  return pids_in(*reply);
}

Ints Control::clients(int server, const os::Deadline& deadline) const {
  return pids_in(ask(sformat("get_client_list {}", server), deadline).value_or(""));
}

std::string Control::state(int server, const os::Deadline& deadline) const {
  return state_in(ask(sformat("get_server_status {}", server), deadline).value_or(""));
}

std::optional<double> Control::share(const Ints& servers, const os::Deadline& deadline) const {
  if (!servers.empty()) {
    const auto reply = ask(sformat("get_active_thread_percentage {}", servers.front()), deadline);
    if (const auto percent = share_in(reply.value_or(""))) return percent;
  }
  return share_in(ask("get_default_active_thread_percentage", deadline).value_or(""));
}

bool Control::set_share(int server, int percent, const os::Deadline& deadline) const {
  return ask(sformat("set_default_active_thread_percentage {1}\nset_active_thread_percentage {0} {1}", server,
                     percent),
             deadline) &&
         share({server}, deadline) == percent;
}

bool Control::set_memory_limit(int server, int ordinal, std::int64_t mebibytes,
                               const os::Deadline& deadline) const {
  const std::string limit = sformat("{} {}M", ordinal, mebibytes);
  if (!ask(sformat("set_default_device_pinned_mem_limit {1}\nset_device_pinned_mem_limit {0} {1}", server,
                   limit),
           deadline))
    return false;
  // The answer is in G or M, whichever is whole.
  const std::string reply =
      ask(sformat("get_device_pinned_mem_limit {} {}", server, ordinal), deadline).value_or("");
  return reply == sformat("{}M", mebibytes) || reply == sformat("{}G", mebibytes / 1024);
}

void Control::terminate_clients(const std::function<bool(int)>& chosen, const os::Deadline& deadline) const {
  for (const int server : servers(deadline).value_or(Ints())) {
    for (const int client : clients(server, deadline)) {
      // Whatever the answer, the signal must follow: the command does not end the process.
      if (chosen(client)) static_cast<void>(ask(sformat("terminate_client {} {}", server, client), deadline));
    }
  }
}

std::optional<DaemonProcess> daemon_process(const std::string& directory) {
  const auto pid = to_int(os::read_file(sformat("{}/{}.pid", directory, kControlProgram)).value_or(""));
  const auto status = pid ? os::process_status(*pid) : std::nullopt;
  const auto env = status ? os::process_environment(status->id.pid) : std::nullopt;
  if (!status || !env) return std::nullopt;
  const auto wanted = os::file_status(directory);
  for (const std::string& candidate : pipe_directories(*env)) {
    const auto named = os::file_status(candidate);
    if (named && wanted && named->st_dev == wanted->st_dev && named->st_ino == wanted->st_ino)
      return DaemonProcess{status->id, *env};
  }
  return std::nullopt;
}

}  // namespace gpuseat::mps
