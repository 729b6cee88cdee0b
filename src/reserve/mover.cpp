#include "reserve/mover.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/archive.h"
#include "gpu/interposer.h"
#include "mps/control.h"
#include "os/files.h"
#include "os/spawn.h"
#include "topology/meters.h"
#include "topology/node_members.h"

namespace gpuseat::gpu {

void members(auto& archive, Checkpoint& checkpoint) { archive(checkpoint.pid, checkpoint.mib); }

}  // namespace gpuseat::gpu

namespace gpuseat::reserve {

struct MoverCards {
  Node node;
  Ints gpus;
};

struct MoveOrder {
  std::optional<Ints> to_host;
  std::optional<Ints> allowed;
};

struct MoveOutcome {
  std::string failure;
  bool is_loss = false;
};

void members(auto& archive, MoverCards& cards) { archive(cards.node, cards.gpus); }
void members(auto& archive, MoveOrder& order) { archive(order.to_host, order.allowed); }
void members(auto& archive, MoveOutcome& outcome) { archive(outcome.failure, outcome.is_loss); }

namespace {

constexpr int kMoverChannelDescriptor = 3;
constexpr int kNotesDescriptor = 4;

MoveOutcome make_move(const MoveOrder& order, const gpu::Meters& cards, const MoveNotes& notes) {
  const gpu::Checkpoints before = notes.read();
  try {
    if (order.to_host) {
      gpu::move_to_host(*order.to_host, order.allowed, cards, [&](gpu::Checkpoints moved) {
        append(moved, before);
        notes.write(moved);
      });
    } else {
      gpu::move_to_gpu(before, cards);
      notes.write({});
    }
    return {};
  } catch (const gpu::LostProcess& error) {
    return {error.what(), true};
  } catch (const Error& error) {
    return {error.what()};
  }
}

}  // namespace

gpu::Checkpoints MoveNotes::read() const {
  std::size_t size = 0;
  if (::pread(file_.get(), &size, sizeof(size), 0) != sizeof(size)) return {};
  std::string bytes(size, '\0');
  if (::pread(file_.get(), bytes.data(), size, sizeof(size)) < 0) return {};
  return archive::decode<gpu::Checkpoints>(bytes).value_or(gpu::Checkpoints());
}

void MoveNotes::write(const gpu::Checkpoints& checkpoints) const {
  // In one call, so that a kill leaves the old or the new.
  std::string bytes = archive::encode(checkpoints);
  const std::size_t size = bytes.size();
  bytes.insert(0, reinterpret_cast<const char*>(&size), sizeof(size));
  if (::pwrite(file_.get(), bytes.data(), bytes.size(), 0) != length(bytes))
    throw Error("cannot note what is in host memory: " + errno_text(errno), "free some memory");
}

Mover::Mover(const ledger::Offer& cards, const MoveNotes& notes, Environment env) {
  env.apply(gpu::without_interposer(env));
  // Or it would be a client of that daemon.
  for (const std::string& directory : mps::pipe_directories(env)) {
    if (os::exists(directory + "/control")) env.set(mps::kPipeVariable, "/dev/null");
  }
  auto ends = os::Channel::make();
  process_ = os::fork_child([&] {
    os::keep_only_descriptors({-1, -1, -1, ends.second.descriptor(), notes.descriptor()});
    return os::execute_self({kCheckpointCommand}, env);
  });
  ends.second.close();
  channel_.emplace(std::move(ends.first)).send(archive::encode(MoverCards{cards.node, cards.gpus}));
}

Mover::~Mover() {
  channel_.reset();
  TEMP_FAILURE_RETRY(::waitpid(process_, nullptr, 0));
}

void Mover::to_host(const Ints& pids, const std::optional<Ints>& allowed) const {
  carry_out(archive::encode(MoveOrder{pids, allowed}));
}

void Mover::to_gpu() const { carry_out(archive::encode(MoveOrder())); }

void Mover::carry_out(const std::string& order) const {
  channel_->send(order);
  const auto answer = channel_->receive();
  const auto outcome = answer ? archive::decode<MoveOutcome>(answer->bytes) : std::nullopt;
  if (!outcome) throw Error("the process that moves GPU state has ended", "see `gpuseat doctor`");
  const Error error = Error::relayed(outcome->failure);
  if (outcome->is_loss) throw gpu::LostProcess(error.cause(), error.remedy());
  if (!outcome->failure.empty()) throw Error(error);
}

int run_mover(const Strings& arguments) {
  const os::Channel guard((os::Descriptor(kMoverChannelDescriptor)));
  const auto first = arguments.empty() ? guard.receive() : std::nullopt;
  const auto given = first ? archive::decode<MoverCards>(first->bytes) : std::nullopt;
  if (!given)
    throw Error(sformat("{} is run by gpuseat itself", kCheckpointCommand), "use `gpuseat queue suspend`");
  ::prctl(PR_SET_NAME, "gpuseat-mover");
  const MoveNotes notes((os::Descriptor(kNotesDescriptor)));
  const gpu::Meters cards = topology::meters_for(given->node, given->gpus, gpu::Detail::kProcesses);
  gpu::prepare_moves();
  while (const auto message = guard.receive()) {
    const auto order = archive::decode<MoveOrder>(message->bytes);
    if (!order) return kStatusFailure;
    guard.send(archive::encode(make_move(*order, cards, notes)));
  }
  return 0;
}

}  // namespace gpuseat::reserve
