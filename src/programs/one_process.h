#pragma once

#include "base/text.h"

namespace gpuseat::programs {

/// Whether a command, started once, works on all the GPUs that it sees, so that copies of it would each do
/// the whole work. `search_path` is the command's PATH.
bool drives_all_its_gpus(const Strings& command, const Strings& named, std::string_view search_path);

/// Whether the command's executable calls a GPU's runtime, and has no sign of MPI. This is a guess.
bool seems_to_lack_mpi(const Strings& command, std::string_view search_path);

}  // namespace gpuseat::programs
