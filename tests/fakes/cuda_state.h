// What the two halves of the stand-in driver share.
#pragma once

#include <mutex>
#include <string>
#include <vector>

inline constexpr int kOutOfMemory = 2;
inline constexpr int kNoContext = 201;

/// A card with its primary context, or a context of the program's own.
struct Card {
  unsigned bus = 0;
  std::string uuid;
  unsigned flags = 0;
  bool active = false;
};

/// Gives this process a file for the checkpoint calls, with this content.
void enter_for_checkpoints(const char* content);
/// As the real driver's calls do while the process is locked or checkpointed.
void wait_while_locked();

inline std::mutex guard;
inline std::vector<Card> cards;
inline thread_local Card* current = nullptr;
