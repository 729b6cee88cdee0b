#include "reserve/card_check.h"

#include "os/process.h"

namespace gpuseat::reserve {
namespace {

/// These keep a CUDA context for as long as a session lasts, to draw or to encode the screen.
constexpr std::string_view kDesktopPrograms =
    "Xorg Xwayland gnome-shell gnome-remote-desktop-daemon gnome-control-center nautilus kwin_x11 "
    "kwin_wayland "
    "plasmashell krdpserver snapd-desktop-integration xdg-desktop-portal-gnome sunshine nxnode.bin rustdesk";
constexpr double kLargestDesktopMib = 1024;
/// Of a card's memory. One with more is likely to be at work again soon.
constexpr double kLargestIdleOutsider = 0.1;
constexpr std::size_t kNameLetters = 15;  // as the kernel cuts it

bool is_among(const std::string& name, const Strings& programs) {
  return std::ranges::any_of(
      programs, [&](const std::string& program) { return program.substr(0, kNameLetters) == name; });
}

std::string name_of(const gpu::Process& process) {
  return os::process_status(process.pid).value_or(os::ProcessStatus()).name;
}

}  // namespace

std::vector<gpu::Process> users_of(const gpu::Reading& reading, const Strings& ignored_programs) {
  return filtered(reading.processes.value_or(std::vector<gpu::Process>()), [&](const gpu::Process& process) {
    // An idle MPS server uses nothing.
    if (process.role == gpu::Role::kServer) return false;
    const std::string name = name_of(process);
    const bool is_desktop =
        process.memory_mib.value_or(0) <= kLargestDesktopMib && is_among(name, words(kDesktopPrograms));
    return !is_desktop && !is_among(name, ignored_programs);
  });
}

CardVerdict check_card(const gpu::Reading& reading, const CardWish& wish, const Strings& ignored_programs) {
  if (reading.lost) return {"lost by its driver"};
  const auto total = reading.values[gpu::kMemoryTotal];
  const auto wanted = static_cast<double>(wish.mib);
  const double free = total.value_or(0) - reading.values[gpu::kMemoryUsed].value_or(0);
  // A part whose card is otherwise full of parts lacks only what MPS and a desktop take.
  if (wish.has_holders && total && free + kLargestDesktopMib < wanted)
    return {sformat("left with {:.0f} MiB", free)};
  const auto outsiders = filtered(users_of(reading, ignored_programs), [&](const gpu::Process& process) {
    return !wish.has_holders || holds(wish.outsiders, process.pid);
  });
  if (outsiders.empty()) return {};
  CardVerdict verdict;
  double theirs = 0;
  for (const gpu::Process& process : outsiders) {
    verdict.outsiders.push_back(process.pid);
    theirs += process.memory_mib.value_or(HUGE_VAL);
  }
  const bool is_harmless = wish.has_holders || (reading.values[gpu::kUtilisation] == 0 &&
                                                theirs <= kLargestIdleOutsider * total.value_or(0));
  const double left = total.value_or(0) - reading.driver_mib - theirs - static_cast<double>(wish.held_mib);
  if (wish.bears_outsiders && is_harmless && wanted <= left) return verdict;
  // This goes into the ledger, which all users read.
  const std::string name = name_of(outsiders.front());
  return {sformat("in use without a reservation by process {}{}", outsiders.front().pid,
                  name.empty() || os::processes_are_hidden() ? "" : " " + quoted(name))};
}

}  // namespace gpuseat::reserve
