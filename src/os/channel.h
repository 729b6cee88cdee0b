#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "os/descriptor.h"

namespace gpuseat::os {

/// One end of a connection between a process and its child, for messages of any length with open files.
class Channel {
 public:
  static constexpr int kMostFiles = 4;
  struct Message {
    std::string bytes;
    std::vector<Descriptor> files;
  };

  static std::pair<Channel, Channel> make();
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  void close() { socket_.close(); }

  /// False if the other end has gone.
  bool send(std::string_view bytes, const std::vector<int>& files = {}) const;  // NOLINT(*-nodiscard)
  /// Whether receive() would return at once.
  [[nodiscard]] bool has_news() const { return socket_ && socket_.wait_readable(Deadline::after(0)); }
  /// Waits for the next message. Nothing once the other end has gone.
  [[nodiscard]] std::optional<Message> receive() const;

 private:
  Descriptor socket_;
};

}  // namespace gpuseat::os
