#include "cli/saving.h"

#include <unistd.h>

#include "cli/messages.h"
#include "config/profile.h"
#include "os/files.h"

namespace gpuseat::cli {

void require_writable(const std::string& path, const config::Setting& setting) {
  const std::string directory = contains(path, "/") ? path.substr(0, path.rfind('/') + 1) : ".";
  const auto status = os::file_status(path);
  if (os::make_directories(directory) && ::access((status ? path : directory).c_str(), W_OK) == 0 &&
      !(status && S_ISDIR(status->st_mode)))
    return;
  throw setting.refuse(sformat("cannot be written to {}", path),
                       "name a file in a directory that you can write to");
}

ProfileToSave::ProfileToSave(const Invocation& call) {
  const config::Setting* name = call.settings.find("save");
  if (name == nullptr) return;
  name_ = name->text();
  path_ = config::profile_path(*name, call.env);
  require_writable(path_, *name);
}

void ProfileToSave::save(const std::string& gpu_model, int per_gpu, SharingOptions sharing,
                         std::optional<double> gain, const Strings& command) const {
  // A profile for one process says nothing against MPS for more.
  if (per_gpu == 1) sharing.mps = MpsMode::kAuto;
  config::save_profile(path_, {name_, gpu_model, per_gpu}, sharing, gain, command);
  say("note",
      sformat("saved {}; `run`, `batch` and `script` take it with --profile {}", path_, shell_word(name_)));
}

}  // namespace gpuseat::cli
