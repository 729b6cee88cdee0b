#pragma once

#include <filesystem>

#include "tune/options.h"

namespace gpuseat::tune {

/// A directory of tune's own, with one below it for each run of the program.
class Workspace {
 public:
  /// Each run gets the inputs, and the files of the current directory that one of `words` names.
  Workspace(const TuneOptions& options, const Strings& words, const Environment& env);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  [[nodiscard]] std::string path(const std::string& name) const { return root_ / name; }
  /// The runs' TMPDIR, in the user's. Sockets need a short path, which the workspace's may not be.
  [[nodiscard]] const std::string& temporary() const { return temporary_; }
  /// A new directory with copies of the inputs, not links: a program may write to them.
  [[nodiscard]] std::string prepare(const std::string& name) const;
  /// The files that the run wrote or changed, newest first.
  [[nodiscard]] Strings written(const std::string& directory) const;
  /// Removes a directory that has served, unless the user wants them all.
  void discard(const std::string& name) const;
  /// For when a message names a log in it.
  void keep() { kept_ = true; }

 private:
  void add_input(const std::filesystem::path& input);

  std::filesystem::path root_;
  std::string temporary_;
  bool keeps_all_;
  bool kept_ = keeps_all_;
  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> copies_;  ///< from, and to
};

}  // namespace gpuseat::tune
