#pragma once

#include "ledger/request.h"
#include "os/descriptor.h"

namespace gpuseat::reserve {

/// The directory of everybody's requests. A request counts while its file has a write lock, which only its
/// owner can take, or while the program that holds its cards is seen to run. No file is shared, and none is
/// ever opened to write but by its owner, so no user can spoil another's.
class Ledger {
 public:
  /// `directory` is made if need be; without one it is /run/lock, else /tmp. Throws if others could tamper
  /// with it.
  explicit Ledger(const std::string& directory);

  /// Those that count, in the order in which they are served.
  [[nodiscard]] std::vector<Request> requests() const;
  /// Nothing once it no longer counts.
  [[nodiscard]] std::optional<Request> find(const std::string& id) const;
  [[nodiscard]] std::string path_of(const std::string& id) const;
  /// Removes this user's files that count no more.
  void sweep() const;
  /// Asks the guard of one of this user's requests to end it.
  void cancel(const std::string& id) const;

 private:
  friend class Entry;

  [[nodiscard]] Strings ids() const;
  [[nodiscard]] os::Descriptor open(const std::string& id, int flags) const;

  std::string path_;
  os::Descriptor directory_;
  std::string boot_;
  std::string pid_space_;
};

/// This process's own request, which is in the ledger for as long as this lives.
class Entry {
 public:
  /// Fills in the id and the times.
  Entry(const Ledger& ledger, Request request);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry();

  [[nodiscard]] const Request& request() const { return request_; }
  /// `cards` are the outsiders' while waiting, else those taken.
  void announce(Stage stage, const Strings& cards);
  /// Keeps cleaners of old files away.
  void touch() const;

 private:
  void write(const std::string& text) const;

  const Ledger& ledger_;
  Request request_;
  os::Descriptor file_;
};

}  // namespace gpuseat::reserve
