#pragma once

#include <optional>
#include <span>

#include "base/error.h"
#include "programs/programs.h"

/// The ways in which a command chooses GPUs for itself, whatever its seat is.
namespace gpuseat::programs {

/// For a batch or a queue, where the seat is not known yet: why this simple command would leave it.
/// A word may still have its quotes around it. No file is read.
std::optional<Error> leaves_seat(std::span<const std::string_view> command);

/// Those of one simple command, without looking into the text or the script that it runs.
std::vector<Escape> escapes_in(const Strings& command);
/// Nothing unless the variable is a mask, and the value shows other GPUs than the seat's own mask may.
std::optional<Escape> mask_escape(std::string_view name, std::string_view value);

}  // namespace gpuseat::programs
