#include "measure/probe.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "launch/seat.h"
#include "os/files.h"
#include "os/spawn.h"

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
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  input_ = os::Descriptor(ends[0]);
  const os::Descriptor its_input(ends[1]);
  os::Pipe output = os::make_pipe();
  pid_ = os::fork_child([&]() -> int {
    os::keep_only_descriptors({its_input.get(), output.write_end.get(), output.write_end.get()});
    os::reset_signals({SIGINT, SIGHUP, SIGPIPE});
    try {
      launch::become_program(launch, rank, command, [](const std::string&) {});
    } catch (const Error& error) {
      return os::Descriptor(STDERR_FILENO).write_all(sformat("{}\n", error.what())) ? error.status() : 1;
    }
  });
  output_ = std::move(output.read_end);
}

Probe::~Probe() {
  dismiss();
  if (output_.read_until_closed(os::Deadline(os::Milliseconds(30000)))) ::waitpid(pid_, nullptr, 0);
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
