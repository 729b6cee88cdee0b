#include "measure/probe.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "launch/seat.h"
#include "os/files.h"

namespace gpuseat::measure {
namespace {

constexpr os::Milliseconds kPatience{180000};

}  // namespace

std::string find_probe(const std::string& directory, std::string_view name) {
  const std::string path =
      sformat("{}/{}", directory.empty() ? os::own_prefix() + "/libexec/gpuseat" : directory, name);
  if (os::exists(path)) return os::absolute_path(path);
  throw Error(sformat("the CUDA probe {} is missing", quoted(path)),
              "build gpuseat where nvcc and cuBLAS are, or name the probes of such a build with --probe-dir");
}

Probe::Probe(const launch::Launch& launch, int rank, const Strings& command) : name_(command.front()) {
  // A socket, so that an order to a probe that has died raises no SIGPIPE.
  auto [own_end, its_input] = os::make_socket_pair();
  input_ = std::move(own_end);
  os::Pipe output = os::make_pipe();
  exec::Program program = launch::program_in_seat(launch, rank, command);
  program.input = its_input.get();
  program.output = output.write_end.get();
  supervisor_->start(program);
  output_ = std::move(output.read_end);
}

Probe::~Probe() {
  dismiss();
  // One that has not ended by then is stopped with its supervisor.
  static_cast<void>(output_.read_until_closed(os::Deadline(os::Milliseconds(30000))));
}

void Probe::order(const std::string& line) const {
  const std::string text = line + "\n";
  ::send(input_.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

Strings Probe::answer(std::string_view kind, std::size_t count) {
  const os::Deadline deadline(kPatience);
  std::string said = "it ended without a word";
  for (std::array<char, 4096> buffer{};;) {
    for (std::size_t end = 0; (end = unread_.find('\n')) != std::string::npos;) {
      const std::string line = unread_.substr(0, end);
      unread_.erase(0, end + 1);
      const Strings fields = words(line);
      if (fields.size() > count && fields.front() == kind) return {fields.begin() + 1, fields.end()};
      if (!fields.empty()) said = line;
    }
    const bool in_time = output_.wait_readable(deadline);
    const ssize_t size = in_time ? ::read(output_.get(), buffer.data(), buffer.size()) : 0;
    if (size <= 0) {
      throw Error(sformat("{} failed: {}", name_.substr(name_.rfind('/') + 1),
                          in_time ? said : "it gave no answer in three minutes"),
                  "see `gpuseat doctor`");
    }
    unread_.append(buffer.data(), size);
  }
}

int gpu_named(const Node& node, const Ints& expected, const std::string& uuid) {
  // CUDA spells a MIG instance's UUID like a card's, and older releases give the card's.
  const auto same = [&](const std::string& known) {
    return known.size() > 4 && uuid.ends_with(known.substr(4));
  };
  Ints candidates = expected;
  append(candidates, first_numbers(length(node.gpus)));
  for (const int at : candidates) {
    if (same(node.gpus[at].uuid) || same(node.gpus[at].card_uuid)) return at;
  }
  return -1;
}

}  // namespace gpuseat::measure
