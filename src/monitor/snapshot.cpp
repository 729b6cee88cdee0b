#include "monitor/snapshot.h"

#include "catalog/launchers.h"
#include "ledger/cards.h"
#include "monitor/claims.h"
#include "monitor/process_facts.h"
#include "os/binding.h"
#include "os/files.h"
#include "os/process.h"
#include "placement/sharing.h"

namespace gpuseat::monitor {
namespace {

std::optional<int> local_rank(const Environment& env) {
  if (const auto seat = env.number("GPUSEAT_SEAT_INDEX")) return seat;
  for (const catalog::Launcher& launcher : catalog::launchers()) {
    if (launcher.shows_in(env)) return env.number(launcher.local_rank);
  }
  return std::nullopt;
}

/// An OpenMP runtime may pin the first thread to one core of many.
IdSet cpus_of_all_threads(int pid) {
  IdSet cpus;
  for (const std::string& thread : os::list_directory(sformat("/proc/{}/task", pid))) {
    cpus |= os::affinity(to_int(thread).value_or(pid)).value_or(IdSet());
  }
  return cpus;
}

bool has_share(int pid) {
  const auto env = os::process_environment(pid);
  return env && to_double(env->get(placement::kShareVariable)).value_or(100) < 100;
}

/// A load that is unknown is not idleness.
bool does_no_work(const gpu::Values& values) {
  return values[gpu::kSm] ? values[gpu::kSm] < kLeastSmPercent : values[gpu::kUtilisation] == 0;
}

}  // namespace

Nearness place_of(const IdSet& cpus, const Gpu& gpu) {
  if (cpus.empty() || gpu.at.near_cpus.empty() || gpu.index < 0) return Nearness::kUnknown;
  if (gpu.at.near_cpus.includes(cpus)) return Nearness::kNear;
  return gpu.at.near_cpus.intersects(cpus) ? Nearness::kMixed : Nearness::kFar;
}

IdSet cpus_outside_seat(int pid) {
  const auto env = os::process_environment(pid);
  const IdSet seat = IdSet::from_list(env ? env->get("GPUSEAT_SEAT_CPUS") : "").value_or(IdSet());
  IdSet outside;
  for (const std::string& thread :
       seat.empty() ? Strings() : os::list_directory(sformat("/proc/{}/task", pid))) {
    const IdSet cpus = os::affinity(to_int(thread).value_or(pid)).value_or(IdSet());
    if (!cpus.intersects(seat)) outside |= cpus;
  }
  return outside;
}

Strings unlike_clients(const GpuView& view) {
  const auto is_client = [](const ProcessView& one) {
    return one.on_gpu.role == gpu::Role::kClient && !one.name.empty();
  };
  const auto clients = filtered(view.processes.value_or(std::vector<ProcessView>()), is_client);
  const auto alike = [&](const ProcessView& one) { return one.name == clients.front().name; };
  if (std::ranges::all_of(clients, alike)) return {};
  Strings names;
  for (const ProcessView& client : clients) {
    if (!has_share(client.on_gpu.pid)) intern(names, client.name);
  }
  std::ranges::sort(names);
  return names.size() > 1 ? names : Strings();
}

GpuWatcher::GpuWatcher(const Node& node, const Ints& gpus, std::string absence,
                       std::optional<Reservations> reservations)
    : blank_{os::host_name(), 0, {}, std::move(absence)},
      reservations_(std::move(reservations)),
      cards_(ledger::card_names(node, gpus)),
      meters_(meters_for(node, gpus, Detail::kAll)) {
  for (const int at : gpus) blank_.gpus.push_back({node.gpus[at]});
}

ProcessView GpuWatcher::describe(const gpu::Process& process, const Gpu& gpu,
                                 std::map<int, CpuTime>& cpu_times) const {
  ProcessView view{process};
  const auto status = os::process_status(process.pid);
  if (!status) return view;
  view.name = status->name;
  view.cpus = cpus_of_all_threads(process.pid);
  view.place = place_of(view.cpus, gpu);
  // A server has the variables of whichever rank started it.
  if (const auto env = os::process_environment(process.pid); env && process.role != gpu::Role::kServer)
    view.rank = local_rank(*env);
  const ProcessFacts facts = process_facts(process.pid);
  std::tie(view.user, view.command, view.job, view.seconds) =
      std::tie(facts.user, facts.command, facts.job, facts.seconds);
  const CpuTime now = cpu_times[process.pid] = {facts.seconds.value_or(0), facts.cpu_seconds.value_or(0)};
  const CpuTime before = cpu_times_.contains(process.pid) ? cpu_times_.at(process.pid) : CpuTime();
  if (now.age > before.age && now.used >= before.used)
    view.cpu_percent = 100 * (now.used - before.used) / (now.age - before.age);
  return view;
}

void GpuWatcher::add_reservations(Snapshot& snapshot, const Reservations& reservations) {
  try {
    add_claims(snapshot, cards_, ledger::Ledger(reservations.ledger_directory).requests(),
               reservations.is_tolerated);
  } catch (const Error& error) {
    snapshot.ledger_problem = sformat("reservations are not shown: {}", error.what());
  }
  for (int i = 0; i < length(snapshot.gpus); ++i) {
    GpuView& view = snapshot.gpus[i];
    if (view.holders.empty() || !does_no_work(view.values)) {
      idle_clocks_.erase(i);
      continue;
    }
    const double held = snapshot.time - std::ranges::min(view.holders, {}, &Claim::since).since;
    view.idle_seconds = std::min(idle_clocks_[i].seconds(), std::max(held, 0.0));
  }
}

Snapshot GpuWatcher::look() {
  Snapshot snapshot = blank_;
  snapshot.time = wall_time();
  std::map<int, CpuTime> cpu_times;
  for (std::size_t i = 0; i < meters_.size(); ++i) {
    gpu::Reading reading = meters_[i]->read();
    GpuView& view = snapshot.gpus[i];
    view.values = reading.values;
    view.problem = std::move(reading.problem);
    if (!reading.processes) continue;
    std::vector<ProcessView>& processes = view.processes.emplace();
    for (const gpu::Process& process : *reading.processes)
      processes.push_back(describe(process, view.gpu, cpu_times));
    const auto order = [](const ProcessView& one) {
      return std::tuple(one.on_gpu.role == gpu::Role::kServer, one.rank, one.on_gpu.pid);
    };
    std::sort(processes.begin(), processes.end(),
              [&](const ProcessView& one, const ProcessView& other) { return order(one) < order(other); });
  }
  cpu_times_ = std::move(cpu_times);
  if (reservations_) add_reservations(snapshot, *reservations_);
  return snapshot;
}

}  // namespace gpuseat::monitor
