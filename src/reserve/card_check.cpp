#include "reserve/card_check.h"

#include "base/lists.h"
#include "os/process.h"

namespace gpuseat::reserve {
namespace {

/// These keep a CUDA context for as long as a session lasts, to draw or to encode the screen.
constexpr std::string_view kDesktopPrograms =
    "Xorg Xwayland gnome-shell gnome-remote-desktop-daemon gnome-control-center nautilus kwin_x11 "
    "kwin_wayland "
    "plasmashell krdpserver snapd-desktop-integration xdg-desktop-portal-gnome sunshine nxnode.bin rustdesk";
constexpr double kLargestDesktopMib = 1024;
constexpr std::size_t kNameLetters = 15;  // as the kernel cuts it

bool is_among(const std::string& name, const Strings& programs) {
  return std::ranges::any_of(
      programs, [&](const std::string& program) { return program.substr(0, kNameLetters) == name; });
}

}  // namespace

std::string obstacle_on(const gpu::Reading& reading, bool has_holders, std::int64_t wanted_mib,
                        const Strings& ignored_programs) {
  if (reading.lost) return "lost by its driver";
  if (has_holders) {
    const auto total = reading.values[gpu::kMemoryTotal];
    const double free = total.value_or(0) - reading.values[gpu::kMemoryUsed].value_or(0);
    // A part whose card is otherwise full of parts lacks only what MPS and a desktop take.
    return total && free + kLargestDesktopMib < static_cast<double>(wanted_mib)
               ? sformat("left with {:.0f} MiB", free)
               : "";
  }
  for (const gpu::Process& process : reading.processes.value_or(std::vector<gpu::Process>())) {
    // An idle MPS server uses nothing.
    if (process.role == gpu::Role::kServer) continue;
    const std::string name = os::process_status(process.pid).value_or(os::ProcessStatus()).name;
    const bool is_desktop =
        process.memory_mib.value_or(0) <= kLargestDesktopMib && is_among(name, words(kDesktopPrograms));
    if (is_desktop || is_among(name, ignored_programs)) continue;
    // This goes into the ledger, which all users read.
    return sformat("in use without a reservation by process {}{}", process.pid,
                   name.empty() || os::processes_are_hidden() ? "" : " " + quoted(name));
  }
  return "";
}

}  // namespace gpuseat::reserve
