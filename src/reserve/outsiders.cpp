#include "reserve/outsiders.h"

#include "base/archive.h"
#include "ledger/cards.h"
#include "os/files.h"
#include "os/spawn.h"
#include "reserve/card_check.h"
#include "topology/meters.h"

namespace gpuseat::gpu {

void members(auto& archive, Process& process) { archive(process.pid, process.memory_mib); }

}  // namespace gpuseat::gpu

namespace gpuseat::reserve {
namespace {

constexpr std::size_t kLongestOutsiderCommand = 300;
constexpr double kDriverPatienceSeconds = 30;

using ProcessLists = std::vector<std::vector<gpu::Process>>;

ProcessLists users_of_cards(const Node& node, const Ints& gpus, const Strings& ignored_programs) {
  const os::Finished child = os::run_forked(
      [&](const os::Descriptor& output) {
        ProcessLists lists;
        for (const auto& meter : topology::meters_for(node, gpus, gpu::Detail::kProcesses))
          lists.push_back(users_of(meter->read(), ignored_programs));
        return output.write_all(archive::encode(lists)) ? 0 : 1;
      },
      os::Deadline::after(kDriverPatienceSeconds));
  return archive::decode<ProcessLists>(child.output).value_or(ProcessLists());
}

}  // namespace

Outsiders find_outsiders(const Node& node, const Ints& gpus, const ledger::Entries& requests,
                         const Strings& ignored_programs) {
  const ProcessLists lists = gpus.empty() ? ProcessLists() : users_of_cards(node, gpus, ignored_programs);
  Outsiders found;
  for (int i = 0; i < length(lists); ++i) {
    const std::string card = ledger::card_name(node, gpus[i]);
    for (const gpu::Process& process : lists[i]) {
      const auto status = os::file_status(sformat("/proc/{}", process.pid));
      const auto user = status ? std::optional(status->st_uid) : std::nullopt;
      // One that cannot be seen may well be a holder's.
      const auto covers = [&](const ledger::Entry& request) {
        return holds(request.taken, card) && user.value_or(request.user) == request.user &&
               !holds(request.outsiders, process.pid);
      };
      if (std::ranges::any_of(requests, covers)) continue;
      const Strings command = os::process_command(process.pid, kLongestOutsiderCommand);
      found.push_back({process.pid, user, shell_line(command), process.memory_mib, node.gpus[gpus[i]], card});
    }
  }
  return found;
}

}  // namespace gpuseat::reserve
