#pragma once

#include "base/environment.h"
#include "gpu/checkpoint.h"
#include "ledger/turns.h"
#include "os/channel.h"

/// The process that makes a guard's checkpoint calls, since those start CUDA in their caller.
namespace gpuseat::reserve {

inline constexpr const char* kCheckpointCommand = "--checkpoint";

/// Which processes are in host memory. The mover writes this file in memory, so a killed guard loses nothing.
class MoveNotes {
 public:
  MoveNotes() = default;
  explicit MoveNotes(os::Descriptor file) : file_(std::move(file)) {}

  [[nodiscard]] gpu::Checkpoints read() const;
  void write(const gpu::Checkpoints& checkpoints) const;
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  os::Descriptor file_ = os::memory_file();
};

class Mover {
 public:
  /// Starts it, and CUDA in it, without waiting for either. `cards` are those of the processes.
  Mover(const ledger::Offer& cards, const MoveNotes& notes, Environment env);
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;
  ~Mover();

  /// As gpu::move_to_host(), adding to the notes.
  void to_host(const Ints& pids, const std::optional<Ints>& allowed) const;
  /// As gpu::move_to_gpu(), for all that the notes have.
  void to_gpu() const;

 private:
  void carry_out(const std::string& order) const;

  std::optional<os::Channel> channel_;
  pid_t process_ = 0;
};

/// What a Mover runs.
int run_mover(const Strings& arguments);

}  // namespace gpuseat::reserve
