#pragma once

namespace gpuseat::reserve {

/// A guard asks background work to give way with SIGTERM, which may come just after the program has ended by
/// itself. While this lives, that signal ends this process only once this does. Programs inherit nothing of
/// it.
class DeferredEnd {
 public:
  explicit DeferredEnd(bool is_background);
  DeferredEnd(const DeferredEnd&) = delete;
  DeferredEnd& operator=(const DeferredEnd&) = delete;
  ~DeferredEnd();

  /// The signal was the guard's, and has been dealt with.
  void forget() { is_forgotten_ = true; }

 private:
  bool is_caught_ = false;
  bool is_forgotten_ = false;
};

}  // namespace gpuseat::reserve
