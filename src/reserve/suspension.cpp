#include "reserve/suspension.h"

#include "exec/stop.h"
#include "os/files.h"
#include "os/memory.h"

namespace gpuseat::reserve {
namespace {

/// Left to the machine's other programs.
constexpr double kSpareMib = 512;
constexpr int kMostStrayRounds = 3;

/// PyTorch loads NCCL whether or not it uses it. In use, it has files in /dev/shm, or threads that are named
/// after it, or several cards.
bool uses_nccl(int pid, int cards) {
  const std::string maps = os::read_file(sformat("/proc/{}/maps", pid), 64 * os::kMebibyte).value_or("");
  if (contains(maps, "/dev/shm/nccl-") || (cards > 1 && contains(maps, "/libnccl"))) return true;
  return std::ranges::any_of(
      os::list_directory(sformat("/proc/{}/task", pid)), [&](const std::string& thread) {
        return thread != std::to_string(pid) &&
               contains(lower(os::read_file(sformat("/proc/{}/task/{}/comm", pid, thread)).value_or("")),
                        "nccl");
      });
}

}  // namespace

void Suspension::get_ready() {
  if (mover_ && movers_cards_ == cards()) return;
  movers_cards_ = cards();
  mover_.emplace(ledger::offer_of(offer_, cards()), notes_, env_);
}

void Suspension::move(const std::function<void(const Mover&)>& step) {
  get_ready();
  try {
    step(mover_.value());
  } catch (const gpu::LostProcess& error) {
    loss_ = error.what();
    throw;
  } catch (const Error&) {
    stand_down();
    throw;
  }
}

void Suspension::require_movable(const exec::Members& members) {
  double gpu_mib = 0;
  for (const int gpu : ledger::offer_of(offer_, cards()).gpus) {
    if (offer_.node.gpus[gpu].vendor != Vendor::kNvidia)
      throw Error("only NVIDIA's driver can suspend a job", "let it run, or cancel it");
    gpu_mib += meters_.read(ledger::card_name(offer_.node, gpu)).values[gpu::kMemoryUsed].value_or(0);
  }
  if (exec::is_under_mps(members, env_)) {
    throw Error("the job runs under MPS, whose clients the driver cannot suspend",
                "start a job that is to be suspended with --mps off");
  }
  // One without a gate is suspended only when its owner asks, who may know better.
  for (const exec::Member& member : gate_ == nullptr ? exec::Members() : members) {
    if (gate_->is_unmovable(member.id.pid))
      throw Error(sformat("process {} uses managed or shared GPU memory, which the driver cannot move",
                          member.id.pid),
                  "do without that");
    if (uses_nccl(member.id.pid, length(cards())))
      throw Error(sformat("process {} may use NCCL, which the driver cannot move", member.id.pid),
                  "run it on one GPU");
  }
  const double available = os::available_memory_mib();
  if (gpu_mib + kSpareMib > available) {
    throw Error(sformat("the job has {:.0f} MiB on the GPU, and only {:.0f} MiB of host memory are free",
                        gpu_mib, available),
                "free some, or let the job run");
  }
}

void Suspension::move_out(const exec::Members& members) {
  Ints pids;
  for (const exec::Member& member : members) pids.push_back(member.id.pid);
  const auto allowed = gate_ == nullptr ? std::nullopt : std::optional(gate_->processes());
  move([&](const Mover& mover) { mover.to_host(without(pids, moved_out()), allowed); });
}

void Suspension::move_in() {
  if (!moved_out().empty()) move([](const Mover& mover) { mover.to_gpu(); });
  notes_.write({});
}

Ints Suspension::moved_out() const {
  Ints pids;
  for (const gpu::Checkpoint& one : notes_.read()) {
    if (os::process_status(one.pid)) pids.push_back(one.pid);
  }
  return pids;
}

exec::Members Suspension::strays(const exec::Members& members) {
  Ints listed;
  for (const std::string& card : cards()) {
    for (const gpu::Process& process : meters_.read(card).processes.value_or(std::vector<gpu::Process>()))
      listed.push_back(process.pid);
  }
  listed = without(listed, moved_out());
  return filtered(members, [&](const exec::Member& member) { return holds(listed, member.id.pid); });
}

void Suspension::suspend(exec::Tree& tree) {
  exec::Members members = tree.members();
  require_movable(members);
  try {
    // One may start CUDA between the move and the stop.
    for (int round = 0; !members.empty(); ++round, members = strays(tree.members())) {
      if (round == kMostStrayRounds)
        throw Error(sformat("the driver does not move process {}", members.front().id.pid),
                    "let it run, or cancel it");
      // The driver cannot reach one that is stopped.
      exec::unpause(members);
      move_out(members);
      // The others too, or a script would start its next program on the card. One may fork meanwhile.
      for (int again = 0; again < 2; ++again) exec::pause(tree.members());
    }
  } catch (const Error&) {
    if (loss_.empty()) resume(tree);
    throw;
  }
}

void Suspension::resume(exec::Tree& tree) {
  const exec::Members members = tree.members();
  const Ints moved = moved_out();
  exec::unpause(filtered(members, [&](const exec::Member& member) { return holds(moved, member.id.pid); }));
  try {
    move_in();
  } catch (const Error&) {
    exec::pause(tree.members());
    throw;
  }
  // Children first, so that no parent finds its child stopped.
  exec::unpause({members.rbegin(), members.rend()});
}

std::string Suspension::lack_of_room(const std::string& card, const gpu::Reading& reading) const {
  return gpu::lack_of_room(notes_.read(), position(cards(), card), reading);
}

}  // namespace gpuseat::reserve
