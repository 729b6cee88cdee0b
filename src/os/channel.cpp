#include "os/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace gpuseat::os {
namespace {

struct alignas(cmsghdr) FileSpace {
  std::array<char, CMSG_SPACE(Channel::kMostFiles * sizeof(int))> bytes{};
};

}  // namespace

std::pair<Channel, Channel> Channel::make() {
  auto ends = make_socket_pair();
  return {Channel(std::move(ends.first)), Channel(std::move(ends.second))};
}

bool Channel::send(std::string_view bytes, const std::vector<int>& files) const {
  const std::size_t size = bytes.size();
  std::string whole(reinterpret_cast<const char*>(&size), sizeof(size));
  whole += bytes;
  FileSpace space;
  msghdr header{.msg_iovlen = 1};
  if (!files.empty()) {
    header.msg_control = space.bytes.data();
    header.msg_controllen = CMSG_SPACE(files.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    *rights = {
        .cmsg_len = CMSG_LEN(files.size() * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), files.data(), files.size() * sizeof(int));
  }
  for (std::size_t sent = 0; sent < whole.size();) {
    iovec rest{&whole[sent], whole.size() - sent};
    header.msg_iov = &rest;
    const ssize_t more = TEMP_FAILURE_RETRY(::sendmsg(socket_.get(), &header, MSG_NOSIGNAL));
    if (more < 0) return false;
    sent += more;
    header = {.msg_iovlen = 1};
  }
  return true;
}

std::optional<Channel::Message> Channel::receive() const {
  std::size_t size = 0;
  iovec first{&size, sizeof(size)};
  FileSpace space;
  msghdr header{.msg_iov = &first,
                .msg_iovlen = 1,
                .msg_control = space.bytes.data(),
                .msg_controllen = space.bytes.size()};
  if (TEMP_FAILURE_RETRY(::recvmsg(socket_.get(), &header, MSG_WAITALL | MSG_CMSG_CLOEXEC)) != sizeof(size))
    return std::nullopt;
  Message message{std::string(size, '\0')};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
    for (const int number : numbers) message.files.emplace_back(number);
  }
  for (std::size_t got = 0; got < size;) {
    const ssize_t more = TEMP_FAILURE_RETRY(::read(socket_.get(), &message.bytes[got], size - got));
    if (more <= 0) return std::nullopt;
    got += more;
  }
  return message;
}

}  // namespace gpuseat::os
