#pragma once

#include "ledger/ledger.h"
#include "os/presence.h"

namespace gpuseat::ledger {

/// A guard's request, which is in the ledger for as long as this lives, whatever cleaners of files do.
class OwnRequest {
 public:
  /// Fills in the times and the id unless it has them. `file` is from another's hand_over().
  OwnRequest(Ledger& ledger, Entry request, os::Descriptor file = {});
  OwnRequest(const OwnRequest&) = delete;
  OwnRequest& operator=(const OwnRequest&) = delete;
  ~OwnRequest();

  [[nodiscard]] const Entry& entry() const { return entry_; }
  /// Leaves it in the ledger, with its turn, for as long as some process has this descriptor.
  os::Descriptor hand_over() { return std::move(file_); }
  void announce(const State& state);
  /// Puts its files back if they were removed, and reads what its owner or an administrator has added.
  void refresh();
  /// The administrator who has cancelled it, if one has.
  [[nodiscard]] std::optional<uid_t> canceller() const { return canceller_; }
  void change(int priority, std::optional<double> time_limit);
  void expire();
  /// `failure` is empty if the order was carried out.
  void answer_order(const std::string& failure);
  /// Gives up its cards, and from now on wants those alone. `obstacle` says what it waits for.
  void suspend(double seconds_used, const std::string& obstacle);
  /// The same for background work that gives way. It keeps its turn, and waits for them at once.
  void park(double seconds_used);
  /// Once its program runs again.
  void unpark();
  void displace();
  /// Calls `keep` with its file now, and with each that replaces it.
  void share_file(std::function<void(const os::Descriptor&)> keep);
  /// Goes to the end of the queue.
  void resume();

  /// Takes a place in the queue, before a wait. The descriptor is readable once its owner has added a line.
  int take_place();
  /// Those of its cards that a request which is not among `seen` holds: one whose file is missing.
  [[nodiscard]] Strings held_unseen(const Strings& cards, const Entries& seen) const;

 private:
  [[nodiscard]] bool create(const std::string& name);
  void leave_place();
  void add(const std::string& lines) const;
  void give_up_cards(double seconds_used);
  void shorten();
  void show_presence() const;

  Ledger& ledger_;
  Entry entry_;
  os::Descriptor file_;
  os::Descriptor place_;
  os::Presence presence_;
  std::function<void(const os::Descriptor&)> keep_file_ = [](const os::Descriptor&) {};
  std::optional<uid_t> canceller_;
};

/// Those of these ids whose requests hold one of these cards now, even if their files are missing.
Strings still_holding(const Ledger& ledger, const Strings& ids, const Strings& cards);

}  // namespace gpuseat::ledger
