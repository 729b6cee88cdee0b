#pragma once

#include <cstdint>
#include <string>

#include "os/descriptor.h"

/// Locks on single bytes, which unlike flock's reach other nodes on every cluster file system.
/// A lock belongs to an open file, passes to children with it, and ends when the last of them has closed it.
namespace gpuseat::os {

/// Whether its file system has any.
bool can_be_locked(const Descriptor& file);
/// False if another holds the byte. Throws where the file system has no locks.
bool try_lock_byte(const Descriptor& file, std::uint64_t byte, Sharing sharing = Sharing::kAlone);
/// Likewise for so many bytes from the first on.
bool try_lock_bytes(const Descriptor& file, std::uint64_t first, std::uint64_t count);
bool is_byte_locked(const Descriptor& file, std::uint64_t byte);
void unlock_byte(const Descriptor& file, std::uint64_t byte);

/// Waits for a byte, and holds it while it lives.
class ByteLock {
 public:
  ByteLock(const Descriptor& file, std::uint64_t byte);
  ByteLock(const ByteLock&) = delete;
  ByteLock& operator=(const ByteLock&) = delete;
  ~ByteLock() { unlock_byte(file_, byte_); }

 private:
  const Descriptor& file_;
  std::uint64_t byte_;
};

/// The mount option or client setting that keeps a path's locks within this node, by a table in the form of
/// /proc/mounts; or empty text. BeeGFS shows each client's settings in a directory below `beegfs_clients`.
std::string local_lock_option(const std::string& path, std::string_view mounts,
                              const std::string& beegfs_clients = "/proc/fs/beegfs");

}  // namespace gpuseat::os
