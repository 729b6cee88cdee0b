#pragma once

#include "cli/command.h"
#include "config/options.h"

namespace gpuseat::cli {

/// Throws now, before work that may take long.
void require_writable(const std::string& path, const config::Setting& setting);

/// The profile that --save asks for, if it is given.
class ProfileToSave {
 public:
  explicit ProfileToSave(const Invocation& call);

  explicit operator bool() const { return !path_.empty(); }
  /// `gain` is over one process, where that was measured.
  void save(const std::string& gpu_model, int per_gpu, SharingOptions sharing, std::optional<double> gain,
            const Strings& command) const;

 private:
  std::string name_;
  std::string path_;
};

}  // namespace gpuseat::cli
