#pragma once

#include "base/text.h"

namespace gpuseat::cli {

/// The hidden command through which libgpuseat plans: `gpuseat library plan|seat CALLER FLAGS`.
///
/// It prints keys and values, each ended by NUL: "error"; or the plan's keys, "seat" and that seat's keys for
/// each, and "end". With `seat` there is one, whose MPS daemon is ready and stays for as long as the caller
/// lives.
inline constexpr const char* kLibraryCommand = "library";

int serve_library(const Strings& arguments);

}  // namespace gpuseat::cli
