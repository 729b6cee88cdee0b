#pragma once

#include <map>

#include "admit/admit.h"
#include "base/id_set.h"
#include "base/lists.h"
#include "base/text.h"
#include "os/process.h"

/// An entry of the ledger is a small file of "KEY VALUE" lines that only its owner can add to. All users read
/// it, and it may outlast its process, so it holds no command. README.md here has the format.
namespace gpuseat::ledger {

inline constexpr int kRequestVersion = 4;
inline constexpr int kLaunchVersion = 2;
inline constexpr int kMostPriority = 1000;
/// As many as an MPS server has clients.
inline constexpr int kMostParts = 48;

enum class Kind {
  kReservation,
  kRun,    ///< a launch that reserved nothing: others keep away if they can, and nobody waits for it
  kBatch,  ///< likewise, and it makes room for other batches
};

enum class Stage {
  kWaiting,
  kTaking,  ///< it has announced cards, and is looking whether another did so too
  kHolding,
};

/// How far a holder lets background work use its cards.
enum class Loan {
  kNone,
  kOffered,  ///< it is idle, and would be parked for one that announces them
  kLent,     ///< it is parked
};

/// What an entry has, or why it has nothing yet.
struct State {
  Stage stage = Stage::kWaiting;
  Strings taken;
  IdSet cpus;
  Strings unavailable;   ///< those of its cards that it could not take though nobody holds them
  std::string obstacle;  ///< why not
  Ints outsiders;        ///< the pids of small, idle programs that were on a part's card before it
  Loan loan = Loan::kNone;
  double lent_since = 0;   ///< in seconds since 1970
  double lent_before = 0;  ///< the seconds of its earlier loans

  [[nodiscard]] double seconds_lent(double now) const {
    return lent_before + (loan == Loan::kLent ? std::max(now - lent_since, 0.0) : 0);
  }
  bool operator==(const State&) const = default;
};

/// How a launch's first rank narrowed it, for its other ranks to do the same.
struct Narrowing {
  Strings left_out;
  IdSet cpus;  ///< empty for all

  [[nodiscard]] bool empty() const { return left_out.empty() && cpus.empty(); }
  bool operator==(const Narrowing&) const = default;
};

/// What the site lets one user hold at once. 0 is no cap.
struct Caps {
  int gpus = 0;
  int requests = 0;
  bool operator==(const Caps&) const = default;
};

struct Entry : State {
  Kind kind = Kind::kReservation;
  std::string id;
  uid_t user = 0;
  std::string boot;
  std::string pid_space;  ///< the namespace in which `process` counts
  os::ProcessId process;
  std::uint64_t arrival = 0;  ///< nanoseconds since the boot
  std::uint64_t since = 0;    ///< seconds since 1970, at which it arrived or got its cards
  Strings cards;              ///< any of which would do, by names that are the same for all users
  Strings labels;             ///< of the same cards, for people
  Strings within;             ///< the entries that it was made inside
  int command_words = 0;      ///< how many of gpuseat's last arguments are the program's

  // Of a reservation.
  int priority = 0;
  int count = 1;                    ///< 0 for a submitted job that needs no GPU
  int most = 0;                     ///< if it is elastic: it starts on `count` cards, and takes up to so many
  std::optional<admit::Part> part;  ///< in which 0 stands for "in proportion to the other"
  Ints memories;                    ///< of the same cards in MiB, for a part
  bool admits_other_users = false;
  bool background = false;  ///< it gives way to any request that is not
  Caps caps;
  std::optional<gid_t> admin_group;  ///< whose members may cancel it
  std::optional<double> time_limit;
  double seconds_used = 0;  ///< of the time limit, before it was last suspended
  bool cancelled = false;
  bool expired = false;        ///< its time limit has been reached
  bool suspended = false;      ///< its program is stopped, and has left its cards
  bool parked = false;         ///< likewise, to give way, and it waits to go on
  bool displaced = false;      ///< its program is being ended to give way, and is to run again
  std::string order;           ///< to its guard: "suspend ID" or "resume ID"
  std::string answer;          ///< the ID of the last order that was dealt with, and why it failed if it did
  bool guarded = true;         ///< false if its guard was killed, and only the program is left to go by
  bool is_queued_job = false;  ///< has no process yet, so `process` is its user's dispatcher

  // Of a launch.
  std::string host;
  Ints loads;  ///< its processes on each of `taken`
  bool under_mps = false;
  Narrowing narrowing;
  int size = 1;
  std::map<int, os::ProcessId> ranks;  ///< those that have come
  int last_rank = -1;
  int rank_lines = 0;

  bool operator==(const Entry&) const = default;

  /// Its priority, below all others' for background work.
  [[nodiscard]] int precedence() const { return background ? priority - 3 * kMostPriority : priority; }
  /// "0,3".
  [[nodiscard]] std::string labels_of(const Strings& some) const;
  /// Without the cards that would do, and without its time limit.
  [[nodiscard]] admit::Demand demand() const;
  /// What it takes of one of its cards. A whole card's memory is not counted.
  [[nodiscard]] admit::Part demand_on(const std::string& card) const;
  /// What it holds, or else what it waits for. A part counts for its fraction.
  [[nodiscard]] double gpus() const;
  /// When its time limit ends, if it is granted at `start`. Infinite without one.
  [[nodiscard]] double end_after(double start) const;
  /// In MiB; 0 if unknown.
  [[nodiscard]] int memory_of(const std::string& card) const;
};

using Entries = std::vector<Entry>;

/// The order of one user's requests. Between users, an Order decides.
bool comes_before(const Entry& one, const Entry& other);

/// All of it.
std::string entry_text(const Entry& entry);
/// What is added to the file when the state changes.
std::string state_lines(const Entry& entry);
std::string change_lines(int priority, std::optional<double> time_limit);
std::string rank_line(int rank, const os::ProcessId& process);
std::string entry_line(std::string_view key, const std::string& value = "");

/// Nothing for text that is no whole entry. Keys of later releases are passed over.
std::optional<Entry> parse_entry(std::string_view text);

}  // namespace gpuseat::ledger
