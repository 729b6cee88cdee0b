#pragma once

#include <memory>

#include "batch/node_locks.h"
#include "os/range_lock.h"

namespace gpuseat::batch {

/// The bytes of a journal's file `locks`, by which processes on any node know of each other.
class JournalLocks {
 public:
  JournalLocks() = default;
  /// `flags` are open(2)'s. If the file cannot be opened, it is false and errno says why.
  JournalLocks(const std::string& directory, int flags);
  explicit operator bool() const { return static_cast<bool>(file_); }

  /// Whether the file system has no locks, so that only one node can take part.
  [[nodiscard]] bool are_on_node() const { return on_node_ != nullptr; }

  /// Held while `journal` is read and written.
  [[nodiscard]] os::ByteLock turn(const os::Descriptor& journal) const;
  /// Held while a batch comes or goes, and while a task is added.
  [[nodiscard]] os::ByteLock door() const;
  /// For as long as the batch runs. False if another's stands in the way.
  [[nodiscard]] bool enter(os::Sharing sharing) const;
  void leave() const;
  /// Whether another process has entered.
  [[nodiscard]] bool has_batch() const;

  /// The right to run a task, which lasts while any process has the descriptor. False if another has it.
  [[nodiscard]] os::Descriptor claim(std::uint64_t key) const;
  static void release(std::uint64_t key, const os::Descriptor& claim);
  [[nodiscard]] bool is_claimed(std::uint64_t key) const;

  /// In place of a key, for the script that adds the tasks.
  static constexpr std::uint64_t kScript = 0;

 private:
  std::string path_;
  std::unique_ptr<NodeLocks> on_node_;  ///< it goes after file_, whose locks would keep it there
  os::Descriptor file_;
  bool are_elsewhere_ = false;  ///< on another node, so all are taken to be held
};

}  // namespace gpuseat::batch
