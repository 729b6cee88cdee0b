#pragma once

#include <functional>

#include "ledger/order.h"
#include "os/descriptor.h"

namespace gpuseat::ledger {

/// The directory that says who holds what on this node, with a file for each entry. No file is shared, and
/// none is ever opened to write but by its owner, so no user can spoil another's.
///
/// A request counts while its file has a write lock, which only its owner can take, or while the program that
/// holds its cards is seen to run. A launch counts while one of its ranks runs.
class Ledger {
 public:
  /// `directory` is made if need be; without one it is /run/lock, else /tmp. Throws if others could tamper
  /// with it.
  explicit Ledger(const std::string& directory);

  /// The requests that count, in the order in which they are served.
  [[nodiscard]] Entries requests() const;
  /// The same without the waiting jobs that only a Backlog lists, none of which can be next.
  [[nodiscard]] Entries requests_with_files() const;
  /// Adds those jobs to some requests.
  [[nodiscard]] Entries with_backlogs(Entries requests) const;
  /// The same without most waiters, so that a long queue costs little: only `own`, each user's first
  /// and, until `enough` says so, those ahead of it: its own user's and then the others, nearest first.
  [[nodiscard]] Entries requests_near(const Entry& own,
                                      const std::function<bool(const Entries&)>& enough) const;
  /// Into the order of service.
  void sort(Entries& requests) const;
  /// The requests that hold cards or are taking some.
  [[nodiscard]] Entries holders() const;
  /// Those, and the launches that run on this host. Removes this user's that are over.
  [[nodiscard]] Entries users() const;
  /// Nothing once the request no longer counts.
  [[nodiscard]] std::optional<Entry> find(const std::string& id) const;
  /// Removes this user's files that count no more. The queue is looked through only if `all`.
  void sweep(bool all) const;
  /// Throws unless it could take a request now.
  void require_writable() const;
  /// One of this user's requests that has a guard, or throws.
  [[nodiscard]] Entry own_request(const std::string& id) const;
  /// Adds a line to it, for its guard to act on. Root may add to anyone's.
  void tell_guard(const Entry& request, const std::string& line) const;

  /// One of this user's launches, whether or not it runs.
  [[nodiscard]] std::optional<Entry> own_launch(const std::string& id) const;
  /// Fills in what says where and when, and replaces the launch with this id.
  void write_launch(Entry& launch) const;
  void add_rank(const std::string& id, int rank, const os::ProcessId& process) const;
  void remove_launch(const std::string& id) const;

  /// Fills in who, where and when, but keeps times that it has.
  void stamp(Entry& entry) const;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path_of(const std::string& id) const;
  /// A waiter keeps this FIFO open until its state changes. Its name gives the request's Turn without a
  /// file being read, and its end wakes the next waiter without inotify, of which a user has only 128.
  [[nodiscard]] std::string place_of(const Entry& request) const;

 private:
  friend class OwnRequest;

  struct Listing {
    Strings requests;  ///< the ids of those without a place in the queue
    Strings places;
    Strings tallies;
    Strings launches;
  };

  void open_directory();
  [[nodiscard]] Listing list() const;
  [[nodiscard]] os::Descriptor open(const std::string& name, int flags) const;
  [[nodiscard]] std::optional<Entry> read(const std::string& name, const std::string& id) const;
  [[nodiscard]] Entries find_all(const Strings& ids) const;
  [[nodiscard]] Order order(const Entries& requests, const Listing& listing) const;
  [[nodiscard]] Entries holders(const Listing& listing) const;
  void remove(const std::string& name) const;
  [[nodiscard]] Error cannot_write() const;

  std::string path_;
  os::Descriptor directory_;
  std::string boot_;
  std::string pid_space_;
};

/// The same until the machine boots again.
std::string boot_id();
/// The clock of `arrival`.
std::uint64_t nanoseconds_since_boot();
/// In seconds since 1970.
double boot_time();
std::string request_name(const std::string& id);
/// Eight hex digits that cannot be foreseen, so that nobody can take the name first.
std::string random_id();
bool is_id(std::string_view text);
/// What it runs, from /proc, so that this shows what `ps` would. Empty where that shows nothing.
std::string command_of(const Entry& entry);
bool has_running_rank(const Entry& launch);
/// Whether none of its ranks runs, and no more are to be expected.
bool is_over(const Entry& launch);

}  // namespace gpuseat::ledger
