#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "os/descriptor.h"

/// Unix sockets that carry whole messages. A failure gives a false descriptor and leaves errno set.
namespace gpuseat::os {

Descriptor listen_at(const std::string& path);
Descriptor connect_to(const std::string& path);
/// The next waiting connection; does not block.
Descriptor accept_from(const Descriptor& listener);
/// Whether some process listens at a socket of any type.
bool has_listener(const std::string& path);

bool send_message(const Descriptor& socket, std::string_view message);
/// Nothing when the other side has gone or the deadline passes.
std::optional<std::string> receive_message(const Descriptor& socket, const Deadline& deadline);

}  // namespace gpuseat::os
