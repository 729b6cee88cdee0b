#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "mps/control.h"
#include "mps/pinned_files.h"

namespace gpuseat::mps {

/// A cleaner of /tmp has struck while the daemon was made ready, so another try may well succeed.
struct FilesRemoved : Error {
  FilesRemoved()
      : Error("the MPS daemon's files were removed",
              "name a directory that nothing cleans with GPUSEAT_RUNTIME_DIR") {}
};

/// The daemon that a keeper owns. The keeper is a subreaper, so the daemon and its server descend from it.
class OwnDaemon {
 public:
  /// `env` names the pipe and log directories and the GPUs. Takes over a daemon that a killed keeper left.
  OwnDaemon(std::string program, Environment env, os::Milliseconds timeout);

  /// Returns once the daemon answers and its server is active, starting them if need be, with the share
  /// that the daemon imposes. Throws with the logs otherwise.
  double make_ready();
  void forget_check() { trusted_until_ = os::Deadline(os::Milliseconds(0)); }

  /// Null when there is no daemon, or no way to tell its process.
  [[nodiscard]] const os::ProcessWatch* watch() const { return process_ ? &*process_ : nullptr; }
  /// Keeps the logs of a daemon that has died, and ends what it left.
  void notice_death();

  [[nodiscard]] bool lacks_files() const { return files_.are_missing(); }
  /// After a cleaner of /tmp has been there.
  void restore_files() const;
  /// For when another daemon has taken its directory, which commands would then reach.
  void give_up_directory() {
    files_ = {};
    running_ = false;
  }

  [[nodiscard]] std::vector<os::ProcessId> clients() const;
  /// Asks the daemon to quit, and ends it if it does not.
  void stop();
  /// Ends the daemon without a word, for when its directory is already gone.
  void kill();

 private:
  void start(const os::Deadline& deadline);
  Ints start_server(const os::Deadline& deadline);
  void require_active(const Ints& servers, const os::Deadline& deadline);
  [[nodiscard]] bool was_cleaned() const;
  [[noreturn]] void fail_as_cleaned();
  [[noreturn]] void fail(const std::string& cause);
  [[nodiscard]] std::string control_log() const;
  [[nodiscard]] std::string keep_logs(const std::string& text) const;

  std::string program_;
  Environment env_;
  std::string directory_;
  os::Milliseconds timeout_;
  Control control_;
  PinnedFiles files_;
  bool running_ = false;
  std::optional<os::ProcessWatch> process_;
  std::string start_output_;
  double share_ = 100;
  os::Deadline trusted_until_{os::Milliseconds(0)};
};

}  // namespace gpuseat::mps
