#include "mps/survey.h"

#include <unistd.h>

#include "mps/control.h"
#include "os/files.h"
#include "os/local_socket.h"
#include "placement/sharing.h"

namespace gpuseat::mps {
namespace {

constexpr os::Milliseconds kPatience{3000};
constexpr const char* kRootDirectory = "/run/nvidia-mps";  // where newer drivers put a root daemon

/// The GPUs in the answer to device_query, which lists them again for each server. Older drivers lack it.
std::optional<std::string> mask_in(const std::string& reply) {
  Strings uuids;
  for (const std::string& word : words(reply)) {
    if (word.starts_with("GPU-") || word.starts_with("MIG-")) intern(uuids, word);
  }
  return uuids.empty() ? std::nullopt : std::optional(join(uuids, ","));
}

std::optional<ForeignDaemon> probe(const std::string& directory, const std::optional<std::string>& program,
                                   const Environment& env) {
  ForeignDaemon daemon{.directory = directory};
  const auto process = daemon_process(directory);
  if (program) {
    const os::Deadline deadline(kPatience);
    const Control control(*program, directory, env);
    const auto servers = control.servers(deadline);
    if (!servers) return std::nullopt;
    daemon.default_share = control.share(*servers, deadline);
    // The variables of root's daemon cannot be read.
    if (!process) daemon.mask = mask_in(control.ask("device_query", deadline).value_or(""));
  } else if (!os::has_listener(directory + "/control")) {
    return std::nullopt;  // containers often get the directory without the program
  }
  if (process) {
    daemon.mask = process->env.find("CUDA_VISIBLE_DEVICES");
    daemon.serves_all = !daemon.mask;
    if (!daemon.default_share) daemon.default_share = to_double(process->env.get(placement::kShareVariable));
  }
  return daemon;
}

}  // namespace

MpsFacts survey(const Environment& env, Remarks& remarks) {
  MpsFacts facts;
  facts.control_program = os::find_program(kControlProgram, env.get("PATH"));
  const Strings usual =
      filtered(Strings{kDefaultDirectory, kRootDirectory},
               [](const std::string& directory) { return os::has_listener(directory + "/control"); });
  facts.default_directory_taken = !usual.empty();
  const std::string named = env.get(kPipeVariable);
  if (named == "/dev/null" || (named.empty() && usual.empty())) return facts;

  const std::string directory = named.empty() ? usual.front() : os::absolute_path(named);
  const auto status = os::file_status(directory);
  if (status && status->st_uid != 0 && status->st_uid != ::geteuid()) {
    remarks.warnings.push_back(
        {"mps-other-user",
         sformat("the MPS directory {} belongs to another user (uid {}) and is not used", quoted(directory),
                 status->st_uid),
         sformat("set {} to one of your own, or unset it", kPipeVariable)});
    return facts;
  }
  if (status) facts.foreign = probe(directory, facts.control_program, env);
  if (!facts.foreign && !named.empty()) {
    remarks.warnings.push_back(
        {"mps-no-answer",
         sformat("no MPS daemon answers at {}={}, so it is not used", kPipeVariable, quoted(named)),
         "unset the variable"});
  }
  return facts;
}

}  // namespace gpuseat::mps
