#pragma once

#include "base/text.h"

namespace gpuseat::cli {

/// The hidden command through which libgpuseat and the Python module plan:
/// `gpuseat library VERB CALLER FLAGS [-- COMMAND]`, where the command is the caller's own.
///
///     plan      seats for the caller's threads
///     show      what `gpuseat plan` shows
///     seat      the caller's seat, whose MPS daemon is ready and stays for as long as the caller lives
///     reserve   likewise, but reserved, and held until the caller gives it back: see WorkerSeats::serve()
///     pool      seats for the caller's workers, held in the same way
///     await     returns when the reservation that is named in place of a command has gone
///
/// It prints keys and values, each ended by NUL: "error"; or the plan's keys, "seat" and that seat's keys for
/// each, and "end".
inline constexpr const char* kLibraryCommand = "library";

int serve_library(const Strings& arguments);

}  // namespace gpuseat::cli
