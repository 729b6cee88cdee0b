#include "cli/outlet.h"

#include "os/descriptor.h"
#include "os/signals.h"

namespace gpuseat::cli {

bool Outlet::write_some(int patience_ms) {
  constexpr std::size_t kPiece = 65536;
  const os::Deadline deadline{os::Milliseconds(patience_ms)};
  std::size_t done = 0;
  while (done < pending_.size()) {
    const std::string_view piece = std::string_view(pending_).substr(done, kPiece);
    const auto written = os::write_stream(stream_, piece, os::Milliseconds(patience_ms), [] { return true; });
    if (!written) {
      pending_.clear();
      return false;
    }
    done += *written;
    if (*written < piece.size() || deadline.passed()) break;
  }
  pending_.erase(0, done);
  return true;
}

bool Outlet::write_rest(bool hurry) {
  const std::string text = std::exchange(pending_, "");
  const auto give_up = [&] { return abandoned_ = hurry || os::termination_is_pending(); };
  return abandoned_ || os::write_stream(stream_, text, os::Milliseconds(1000), give_up).has_value();
}

}  // namespace gpuseat::cli
