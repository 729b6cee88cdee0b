#pragma once

#include <cstdint>

/// The GPU memory that this process holds, by the address or handle that it will be freed with.
namespace gpuseat::driver {

using Handle = std::uint64_t;

enum class HoldingKind {
  kPointer,
  kArray,
  kContext,
  kPhysical,  ///< of cuMemCreate, which lasts until it is both released and unmapped
  kMapping,
};

struct Holding {
  HoldingKind kind = HoldingKind::kPointer;
  Handle handle = 0;
  std::uint64_t bytes = 0;
  Handle context = 0;  ///< that it ends with, if any
};

/// Comes before the driver is asked. False if the process's part has no room for them.
bool claim(std::uint64_t bytes);
std::uint64_t claimable_bytes();
void unclaim(std::uint64_t bytes);
/// Notes what claimed bytes have become.
void remember(const Holding& holding);
/// Comes before the driver is told, which may hand the same address to another thread at once.
void forget(HoldingKind kind, Handle handle);
/// With all that it held.
void forget_context(Handle context);

void retain_physical(Handle physical);
void remember_mapping(Handle address, std::uint64_t bytes, Handle physical);
void forget_mappings(Handle address, std::uint64_t bytes);

std::uint64_t held_bytes();

}  // namespace gpuseat::driver
