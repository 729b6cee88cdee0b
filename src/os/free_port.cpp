#include "os/free_port.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "os/descriptor.h"

namespace gpuseat::os {

std::optional<int> free_port() {
  const Descriptor server(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const Descriptor client(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int on = 1;
  if (::setsockopt(server.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(server.get(), generic, size) != 0 || ::listen(server.get(), 1) != 0 ||
      ::getsockname(server.get(), generic, &size) != 0 || ::connect(client.get(), generic, size) != 0)
    return std::nullopt;
  // The side that closes first stays in TIME_WAIT, which holds the port while the program starts.
  const Descriptor accepted(::accept4(server.get(), nullptr, nullptr, SOCK_CLOEXEC));
  return ntohs(address.sin_port);
}

}  // namespace gpuseat::os
