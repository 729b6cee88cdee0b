#include "reserve/suspension.h"

#include <unistd.h>

#include "exec/stop.h"
#include "os/files.h"
#include "os/memory.h"
#include "os/spawn.h"
#include "topology/meters.h"
#include "topology/node_members.h"

namespace gpuseat::gpu {

void members(auto& archive, Checkpoint& checkpoint) { archive(checkpoint.pid, checkpoint.mib); }

}  // namespace gpuseat::gpu

namespace gpuseat::reserve {

/// An order to the process that talks to the driver, which sends it back with the outcome.
struct Move {
  Node node;
  Ints gpus;
  std::optional<Ints> to_host;
  gpu::Checkpoints checkpoints;
  std::string failure = {};
  bool is_loss = false;
};

void members(auto& archive, Move& move) {
  auto& [node, gpus, to_host, checkpoints, failure, is_loss] = move;
  archive(node, gpus, to_host, checkpoints, failure, is_loss);
}

namespace {

/// Left to the machine's other programs.
constexpr double kSpareMib = 512;

}  // namespace

void Suspension::move(const ledger::Offer& cards, const std::optional<Ints>& pids) {
  const os::Descriptor input =
      os::memory_file(archive::encode(Move{cards.node, cards.gpus, pids, checkpoints_}));
  const os::Finished helper = os::run_forked(
      [&](const os::Descriptor& output) {
        os::keep_only_descriptors({input.get(), output.get(), -1});
        return os::execute_self({kCheckpointCommand}, env_);
      },
      os::Deadline::never());
  const auto outcome = archive::decode<Move>(helper.output);
  if (!outcome)
    throw Error(sformat("the process that moves GPU state ended with status {}", helper.status.value_or(0)),
                "see `gpuseat doctor`");
  if (outcome->is_loss) loss_ = outcome->failure;
  if (!outcome->failure.empty()) throw Error::relayed(outcome->failure);
  checkpoints_ = outcome->checkpoints;
}

void Suspension::suspend(exec::Tree& tree, const ledger::Offer& cards, double gpu_mib) {
  const exec::Members members = tree.members();
  if (exec::is_under_mps(members, env_)) {
    throw Error("the job runs under MPS, whose clients the driver cannot suspend",
                "start a job that is to be suspended with --mps off");
  }
  const double available = os::available_memory_mib();
  if (gpu_mib + kSpareMib > available) {
    throw Error(sformat("the job has {:.0f} MiB on the GPU, and only {:.0f} MiB of host memory are free",
                        gpu_mib, available),
                "free some, or let the job run");
  }
  Ints pids;
  for (const exec::Member& member : members) pids.push_back(member.id.pid);
  // The driver cannot reach one that Ctrl-Z has stopped.
  exec::unpause(members);
  move(cards, pids);
  // The others too, or a script would start its next program on the card. One may fork meanwhile.
  for (int round = 0; round < 2; ++round) exec::pause(tree.members());
}

void Suspension::resume(exec::Tree& tree, const ledger::Offer& cards) {
  const exec::Members members = tree.members();
  exec::unpause(filtered(members, [&](const exec::Member& member) {
    return std::ranges::count(checkpoints_, member.id.pid, &gpu::Checkpoint::pid) > 0;
  }));
  try {
    if (!checkpoints_.empty()) move(cards, std::nullopt);
  } catch (const Error&) {
    exec::pause(tree.members());
    throw;
  }
  // Children first, so that no parent finds its child stopped.
  exec::unpause({members.rbegin(), members.rend()});
}

std::string run_checkpoint(const Strings& arguments) {
  auto move = arguments.empty() && ::isatty(STDIN_FILENO) == 0
                  ? archive::decode<Move>(
                        os::Descriptor(::dup(STDIN_FILENO)).read_all(64 * os::kMebibyte).value_or(""))
                  : std::nullopt;
  if (!move)
    throw Error(sformat("{} is run by gpuseat itself", kCheckpointCommand), "use `gpuseat queue suspend`");
  try {
    const gpu::Meters cards = topology::meters_for(move->node, move->gpus, gpu::Detail::kProcesses);
    if (move->to_host) {
      move->checkpoints = gpu::move_to_host(*move->to_host, cards);
    } else {
      gpu::move_to_gpu(move->checkpoints, cards);
    }
  } catch (const gpu::LostProcess& error) {
    move->failure = error.what();
    move->is_loss = true;
  } catch (const Error& error) {
    move->failure = error.what();
  }
  return archive::encode(*move);
}

}  // namespace gpuseat::reserve
