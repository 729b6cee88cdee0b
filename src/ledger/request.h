#pragma once

#include "base/lists.h"
#include "base/text.h"
#include "os/process.h"

/// A request for GPUs is a small file of "KEY VALUE" lines that only its owner can add to. docs/reserve.md
/// has the format.
namespace gpuseat::reserve {

inline constexpr int kRequestVersion = 1;
inline constexpr int kMostPriority = 1000;

enum class Stage {
  kWaiting,
  kTaking,  ///< it has announced cards, and is looking whether another did so too
  kHolding,
};

struct Request {
  std::string id;
  uid_t user = 0;
  std::string boot;
  std::string pid_space;  ///< the namespace in which `process` counts
  os::ProcessId process;
  std::uint64_t arrival = 0;  ///< nanoseconds since the boot
  std::uint64_t since = 0;    ///< seconds since 1970, at which it arrived or got its cards
  int priority = 0;
  int count = 1;
  Strings cards;   ///< any of which would do, by names that are the same for all users
  Strings labels;  ///< of the same cards, for people
  Strings within;  ///< the reservations that it was made inside
  std::optional<double> time_limit;
  std::string command;

  Stage stage = Stage::kWaiting;
  Strings taken;
  Strings outsiders;  ///< those of its cards that it last saw used without a reservation
  bool cancelled = false;
  bool guarded = true;  ///< false if its guard was killed, and only the program is left to go by

  bool operator==(const Request&) const = default;

  /// "0,3".
  [[nodiscard]] std::string labels_of(const Strings& some) const;
};

/// All that is known on arrival.
std::string opening_lines(const Request& request);
/// Says `stage`, with `taken` or `outsiders`.
std::string stage_line(const Request& request);
inline constexpr std::string_view kCancelLine = "cancel\n";

/// Nothing for text that is no whole request. Keys of later releases are passed over.
std::optional<Request> parse_request(std::string_view text);

}  // namespace gpuseat::reserve
