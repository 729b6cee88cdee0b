#pragma once

#include <cstdint>
#include <optional>

/// The memory of a reserved part of a card, which all its processes share. Each locks as many bytes of one
/// empty file as it holds mebibytes, so the kernel keeps the account, and a killed process's share is free at
/// once.
namespace gpuseat::driver {

/// Reads the part from the variables, if there is one.
void join_part();
/// What one process may hold, and takes for the size of its card.
std::optional<std::uint64_t> part_size();

// The caller takes these one at a time.
/// Tells the part's other processes.
void announce(std::uint64_t held);
/// The most that this process may hold beside what the others hold now.
std::uint64_t allowance();

}  // namespace gpuseat::driver
