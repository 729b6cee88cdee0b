#include "os/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

namespace gpuseat::os {
namespace {

constexpr std::size_t kLongestMessage = 32768;

/// A new socket that has been bound or connected to a path.
Descriptor attached(const std::string& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof(address.sun_path)) {
    errno = ENAMETOOLONG;
    return {};
  }
  path.copy(address.sun_path, path.size());
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return {};
  }
  return socket;
}

}  // namespace

Descriptor listen_at(const std::string& path) {
  Descriptor socket = attached(path, ::bind);
  if (socket && ::listen(socket.get(), SOMAXCONN) != 0) socket.close();
  return socket;
}

Descriptor connect_to(const std::string& path) { return attached(path, ::connect); }

Descriptor accept_from(const Descriptor& listener) {
  return Descriptor(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

bool has_listener(const std::string& path) {
  return static_cast<bool>(connect_to(path)) || errno == EPROTOTYPE || errno == EAGAIN;
}

bool send_message(const Descriptor& socket, std::string_view message) {
  message = message.substr(0, kLongestMessage);
  return ::send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL) >= 0;
}

std::optional<std::string> receive_message(const Descriptor& socket, const Deadline& deadline) {
  if (!socket.wait_readable(deadline)) return std::nullopt;
  std::string message(kLongestMessage, '\0');
  const ssize_t got = ::recv(socket.get(), message.data(), message.size(), 0);
  if (got <= 0) return std::nullopt;
  message.resize(static_cast<std::size_t>(got));
  return message;
}

}  // namespace gpuseat::os
