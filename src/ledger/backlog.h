#pragma once

#include "ledger/ledger.h"
#include "record/log.h"

namespace gpuseat::ledger {

/// Shows all users the jobs of one user that wait. Only those that could be next have a file in the ledger,
/// whose directory is small. The list lies on a disk, with a link to it in the ledger, and decides nothing.
class Backlog {
 public:
  /// Throws, as do put() and remove(), if `directory` cannot take it.
  Backlog(const Ledger& ledger, const std::string& directory);
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog();

  void put(const Entry& job);
  void remove(const std::string& id);
  /// Whether a cleaner has removed it, or it is mostly about jobs that wait no more.
  [[nodiscard]] bool needs_renewal(std::size_t waiting) const;

 private:
  std::string id_ = random_id();
  std::string path_;
  std::string link_;
  record::Log log_;
  std::size_t records_ = 0;
};

/// Of all users, in no order.
Entries read_backlogs(const Ledger& ledger);

}  // namespace gpuseat::ledger
