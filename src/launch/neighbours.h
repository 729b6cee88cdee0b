#pragma once

#include "launch/launch.h"
#include "ledger/spreading.h"

/// A launch that reserves nothing never waits, but it looks at the ledger, and enters itself for those that
/// come later. A ledger that cannot be used is passed over: the launch is then seated as if it were alone.
namespace gpuseat::launch {

/// A launch's entry in the ledger, which goes with this object unless other ranks need it. After an exec it
/// stays, and counts until the program has ended.
class LedgerEntry {
 public:
  LedgerEntry() = default;
  LedgerEntry(const LedgerEntry&) = delete;
  LedgerEntry& operator=(const LedgerEntry&) = delete;
  ~LedgerEntry();

  /// prepare(), away from what others hold. A launch's first rank chooses, and the rest find its choice.
  /// `process` is the one that will use the seats. Below kWholeNode nothing is entered, and a described node
  /// has no neighbours.
  Launch prepare(const Options& options, const Environment& env, Purpose purpose,
                 const os::ProcessId& process = os::own_process());

  /// Leaves it for as long as its process runs, where that is not this one.
  void keep() { written_ = false; }

  /// For a launch whose seats change as it runs. False if there is no ledger.
  bool open(const Launch& launch, const Strings& command);
  /// Those who hold something now, without this launch and what it runs inside.
  [[nodiscard]] ledger::Entries others() const;
  /// With who, when and the command filled in.
  [[nodiscard]] ledger::Entry complete(ledger::Entry entry) const;
  /// False if it cannot be written.
  bool write(ledger::Entry entry);
  [[nodiscard]] const ledger::Entry& entry() const { return entry_; }
  /// Whether a cleaner has removed it.
  [[nodiscard]] bool is_missing() const { return written_ && !ledger_->own_launch(entry_.id); }

 private:
  [[nodiscard]] std::optional<ledger::Narrowing> join_first_rank(int rank) const;

  std::optional<ledger::Ledger> ledger_;
  ledger::Entry entry_;
  bool written_ = false;
};

/// Takes a local rank that no running process of the job holds, for launchers that number none. Ranks are
/// given in turn, so that one that ends early does not pass its number to a late starter.
int claim_local_rank(const RuntimeOptions& options, const std::string& job, int size);

/// Adds an id to those of the entries that a program runs inside.
void mark_within(Environment& env, const std::string& id);
/// How --gpus and --exclude-gpus name it.
std::string option_word(const Gpu& gpu);

}  // namespace gpuseat::launch
