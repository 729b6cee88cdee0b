#include "driver/holdings.h"

#include <pthread.h>
#include <search.h>

#include <cstdlib>
#include <tuple>

#include "driver/part.h"

namespace gpuseat::driver {
namespace {

struct HoldingRecord : Holding {
  int users = 1;                      ///< the program's references to it, and its mappings
  HoldingRecord* physical = nullptr;  ///< of a mapping
  HoldingRecord* previous = nullptr;
  HoldingRecord* next = nullptr;
};

struct Records {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  void* tree = nullptr;
  HoldingRecord* first = nullptr;
  std::uint64_t bytes = 0;
};
constinit Records records;

class Lock {
 public:
  Lock() { ::pthread_mutex_lock(&records.mutex); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { ::pthread_mutex_unlock(&records.mutex); }
};

/// A child holds nothing of its parent's, and lacks the thread that may have had the mutex.
[[gnu::constructor]] void start_children_afresh() {
  ::pthread_atfork(nullptr, nullptr, [] { records = {}; });
}

int compare(const void* one, const void* other) {
  const auto key = [](const void* record) {
    return std::tie(static_cast<const Holding*>(record)->kind, static_cast<const Holding*>(record)->handle);
  };
  return static_cast<int>(key(one) > key(other)) - static_cast<int>(key(one) < key(other));
}

HoldingRecord* find_record(HoldingKind kind, Handle handle) {
  const Holding key{kind, handle};
  void* found = ::tfind(&key, &records.tree, compare);
  return found == nullptr ? nullptr : *static_cast<HoldingRecord**>(found);
}

void take_off(std::uint64_t bytes) {
  records.bytes -= bytes;
  announce(records.bytes);
}

void unindex(HoldingRecord* record) {
  if (find_record(record->kind, record->handle) == record) ::tdelete(record, &records.tree, compare);
}

void drop(HoldingRecord* record) {
  while (record != nullptr && --record->users == 0) {
    unindex(record);
    (record->previous == nullptr ? records.first : record->previous->next) = record->next;
    if (record->next != nullptr) record->next->previous = record->previous;
    if (record->kind != HoldingKind::kMapping) take_off(record->bytes);
    HoldingRecord* physical = record->physical;
    std::free(record);
    record = physical;
  }
}

HoldingRecord* add_record(const Holding& holding) {
  // The driver uses a handle again only after it was given back, here in a way that we do not see.
  if (HoldingRecord* stale = find_record(holding.kind, holding.handle)) {
    unindex(stale);
    if (stale->kind != HoldingKind::kPhysical) drop(stale);
  }
  auto* record = static_cast<HoldingRecord*>(std::malloc(sizeof(HoldingRecord)));
  if (record == nullptr) return nullptr;
  *record = {holding, 1, nullptr, nullptr, records.first};
  if (records.first != nullptr) records.first->previous = record;
  records.first = record;
  ::tsearch(record, &records.tree, compare);
  return record;
}

}  // namespace

bool claim(std::uint64_t bytes) {
  const Lock lock;
  if (bytes > part_size().value_or(UINT64_MAX)) return false;
  // First, so that two processes cannot both take the last of a part.
  announce(records.bytes += bytes);
  if (bytes == 0 || records.bytes <= allowance()) return true;
  take_off(bytes);
  return false;
}

std::uint64_t claimable_bytes() {
  const Lock lock;
  const std::uint64_t most = allowance();
  return most > records.bytes ? most - records.bytes : 0;
}

void unclaim(std::uint64_t bytes) {
  const Lock lock;
  take_off(bytes);
}

void remember(const Holding& holding) {
  const Lock lock;
  if (add_record(holding) == nullptr) take_off(holding.bytes);
}

void forget(HoldingKind kind, Handle handle) {
  const Lock lock;
  drop(find_record(kind, handle));
}

void forget_context(Handle context) {
  const Lock lock;
  for (HoldingRecord* record = records.first; record != nullptr && context != 0;) {
    HoldingRecord* next = record->next;
    if (record->context == context) drop(record);
    record = next;
  }
}

void retain_physical(Handle physical) {
  const Lock lock;
  if (HoldingRecord* record = find_record(HoldingKind::kPhysical, physical)) ++record->users;
}

void remember_mapping(Handle address, std::uint64_t bytes, Handle physical) {
  const Lock lock;
  HoldingRecord* mapping = add_record({HoldingKind::kMapping, address, bytes});
  if (mapping == nullptr) return;
  mapping->physical = find_record(HoldingKind::kPhysical, physical);
  if (mapping->physical != nullptr) ++mapping->physical->users;
}

void forget_mappings(Handle address, std::uint64_t bytes) {
  const Lock lock;
  // One call may undo several mappings that follow each other.
  for (Handle at = address; at - address < bytes;) {
    HoldingRecord* mapping = find_record(HoldingKind::kMapping, at);
    if (mapping == nullptr) return;
    at += mapping->bytes;
    drop(mapping);
  }
}

std::uint64_t held_bytes() {
  const Lock lock;
  return records.bytes;
}

}  // namespace gpuseat::driver
