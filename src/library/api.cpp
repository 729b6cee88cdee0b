#include <gpuseat/gpuseat.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <shared_mutex>

#include "base/lists.h"
#include "library/cuda.h"
#include "library/failure.h"
#include "library/planner.h"
#include "os/binding.h"
#include "os/files.h"

struct gpuseat_plan {
  gpuseat::library::PlannerAnswer answer;
};

namespace gpuseat::library {
namespace {

constexpr int kMostSeats = 8192;

/// Plain bytes, so that keeping a message cannot itself fail.
thread_local std::array<char, 2048> last_error{};

/// The planner reads the environment, which seating the process changes.
std::shared_mutex environment_lock;
std::optional<std::string> process_warnings;

void copy_text(std::string_view text, char* to, std::size_t size) { to[text.copy(to, size - 1)] = '\0'; }

int guarded(const auto& step) {
  try {
    step();
    return GPUSEAT_OK;
  } catch (const std::exception& failure) {
    copy_text(failure.what(), last_error.data(), last_error.size());
    const auto* error = dynamic_cast<const Error*>(&failure);
    return error == nullptr || error->status() > GPUSEAT_ERROR_MISPLACED ? GPUSEAT_ERROR_SYSTEM
                                                                         : error->status();
  }
}

void require_pointer(const void* pointer, const char* name) {
  require(pointer != nullptr, GPUSEAT_ERROR_ARGUMENT, sformat("`{}` is null", name), "pass a valid pointer");
}

void require_within(int number, int least, int most, const char* name) {
  require(number >= least && number <= most, GPUSEAT_ERROR_ARGUMENT, sformat("`{}` is {}", name, number),
          sformat("pass from {} to {}", least, most));
}

const SeatFacts& seat_of(const gpuseat_plan* plan, int seat) {
  require_pointer(plan, "plan");
  require_within(seat, 0, length(plan->answer.seats) - 1, "seat");
  return plan->answer.seats[seat];
}

IdSet set_in(const SeatFacts& seat, std::string_view key) {
  return IdSet::from_list(fact(seat, key)).value_or(IdSet());
}

os::Binding binding_of(const SeatFacts& seat) {
  const IdSet only = set_in(seat, "bind-memory");
  return {set_in(seat, "bind-cpus"), only.empty() ? set_in(seat, "prefer-memory") : only, !only.empty()};
}

void bind_this_thread(const os::Binding& binding) {
  if (const os::BindResult result = os::bind(binding); !result.succeeded())
    throw os::bind_error(binding, result, GPUSEAT_ERROR_SYSTEM);
}

void bind_this_process(const os::Binding& binding) {
  bind_this_thread(binding);
  // One may have ended since it was listed.
  for (const std::string& thread : binding.cpus.empty() ? Strings() : os::list_directory("/proc/self/task"))
    static_cast<void>(os::set_affinity(binding.cpus, to_int(thread).value_or(0)));
}

IdSet list_argument(const char* text, const char* name) {
  const auto list = text == nullptr || *text == '\0' ? IdSet() : IdSet::from_list(text);
  require(list.has_value(), GPUSEAT_ERROR_ARGUMENT, sformat("`{}` is no list of numbers", name),
          "pass one such as \"0-7,16\"");
  return list.value_or(IdSet());
}

void seat_process(Strings arguments, const char* options) {
  const std::unique_lock lock(environment_lock);
  require(!process_warnings, GPUSEAT_ERROR_TOO_LATE, "this process is seated already", "seat it once");
  require(!cuda::has_started(), GPUSEAT_ERROR_TOO_LATE,
          "CUDA has started in this process, and no longer reads its variables",
          "seat the process before the first CUDA call, and before MPI_Init if that makes one");
  arguments.insert(arguments.begin(), {"seat", std::to_string(::getpid())});
  const PlannerAnswer answer = ask_planner(arguments, options);
  const SeatFacts& seat = answer.seats.at(0);
  bind_this_process(binding_of(seat));
  // NOLINTBEGIN(concurrency-mt-unsafe): the header says so
  for (const auto& [key, value] : seat) {
    if (key == "set")
      ::setenv(value.substr(0, value.find('=')).c_str(), value.substr(value.find('=') + 1).c_str(), 1);
    if (key == "unset") ::unsetenv(value.c_str());
  }
  // NOLINTEND(concurrency-mt-unsafe)
  process_warnings = fact(answer.whole, "warnings");
}

/// The UUID and address of each.
std::vector<std::pair<std::string, std::string>> gpus_of(const SeatFacts& seat) {
  const std::size_t count = split(fact(seat, "gpus"), ',').size();
  require(count == 0 || fact(seat, "vendor") == "NVIDIA", GPUSEAT_ERROR_REFUSED,
          sformat("threads are seated only on NVIDIA's GPUs, not {}'s", fact(seat, "vendor")),
          "seat processes, or bind cores only with --gpus-per-rank 0");
  Strings uuids = split(fact(seat, "uuids"), ',');
  Strings addresses = split(fact(seat, "pci"), ',');
  uuids.resize(count);
  addresses.resize(count);
  std::vector<std::pair<std::string, std::string>> gpus;
  for (std::size_t i = 0; i < count; ++i) gpus.emplace_back(uuids[i], addresses[i]);
  return gpus;
}

void check_thread(const SeatFacts& seat) {
  const char* remedy = "call gpuseat_seat_thread() in this thread";
  const auto gpus = gpus_of(seat);
  const auto device = cuda::current_device();
  const auto is_current = [&](const auto& gpu) { return device && device->is(gpu.first, gpu.second); };
  require(gpus.empty() || std::any_of(gpus.begin(), gpus.end(), is_current), GPUSEAT_ERROR_MISPLACED,
          sformat("this thread {}, and its seat has GPU {} ({})",
                  device ? "uses the GPU at " + device->pci : "has chosen no GPU and would use the first",
                  fact(seat, "gpus"), fact(seat, "pci")),
          remedy);
  const IdSet cpus = set_in(seat, "bind-cpus");
  const IdSet own = os::affinity().value_or(IdSet());
  require(cpus.empty() || cpus.includes(own), GPUSEAT_ERROR_MISPLACED,
          sformat("this thread may run on CPUs {}, and its seat has {}", own.list(), cpus.list()), remedy);
}

}  // namespace
}  // namespace gpuseat::library

using namespace gpuseat;
using namespace gpuseat::library;

const char* gpuseat_version() { return GPUSEAT_VERSION; }

const char* gpuseat_last_error() { return last_error.data(); }

int gpuseat_seat_process(int local_rank, int local_size, const char* options) {
  return guarded([&] {
    require_within(local_size, 1, kMostSeats, "local_size");
    require_within(local_rank, 0, local_size - 1, "local_rank");
    seat_process({sformat("--local-rank={}", local_rank), sformat("--local-size={}", local_size)}, options);
  });
}

int gpuseat_seat_launched_process(const char* options) {
  return guarded([&] { seat_process({}, options); });
}

const char* gpuseat_process_warnings() {
  const std::shared_lock lock(environment_lock);
  return process_warnings ? process_warnings->c_str() : "";
}

int gpuseat_cuda_has_started() { return cuda::has_started() ? 1 : 0; }

int gpuseat_bind_process(const char* cpus, const char* numa, int only) {
  return guarded([&] {
    bind_this_process({list_argument(cpus, "cpus"), list_argument(numa, "numa"), only != 0});
  });
}

int gpuseat_plan_create(int seats, const char* options, gpuseat_plan** plan) {
  return guarded([&] {
    require_pointer(static_cast<void*>(plan), "plan");
    *plan = nullptr;
    require_within(seats, 1, kMostSeats, "seats");
    const std::shared_lock lock(environment_lock);
    *plan = new gpuseat_plan{
        ask_planner({"plan", std::to_string(::getpid()), sformat("--ranks={}", seats)}, options)};
  });
}

void gpuseat_plan_destroy(gpuseat_plan* plan) { delete plan; }

int gpuseat_plan_get(const gpuseat_plan* plan, int seat, const char* key, const char** value) {
  return guarded([&] {
    const SeatFacts& facts = seat_of(plan, seat);
    require_pointer(key, "key");
    require_pointer(static_cast<void*>(value), "value");
    const bool of_plan = holds<std::string>({"warnings", "json"}, key);
    require(of_plan || holds<std::string>({"gpus", "uuids", "pci", "cpus", "numa", "nic"}, key),
            GPUSEAT_ERROR_ARGUMENT, sformat("a plan has no {}", quoted(key)),
            "ask for gpus, uuids, pci, cpus, numa, nic, warnings or json");
    *value = fact(of_plan ? plan->answer.whole : facts, key).c_str();
  });
}

int gpuseat_seat_thread(const gpuseat_plan* plan, int seat) {
  return guarded([&] {
    const auto gpus = gpus_of(seat_of(plan, seat));
    // First, so that the context's memory on the host lands near.
    bind_this_thread(binding_of(seat_of(plan, seat)));
    const std::shared_lock lock(environment_lock);
    if (!gpus.empty()) cuda::make_current(gpus.front().first, gpus.front().second);
  });
}

int gpuseat_locate_thread(gpuseat_place* place) {
  return guarded([&] {
    require_pointer(place, "place");
    const cuda::DeviceInfo device = cuda::current_device().value_or(cuda::DeviceInfo{-1});
    *place = {::sched_getcpu(), device.number, {}, {}};
    copy_text(device.uuid, place->uuid, sizeof(place->uuid));
    copy_text(device.pci, place->pci, sizeof(place->pci));
  });
}

int gpuseat_check_thread(const gpuseat_plan* plan, int seat) {
  return guarded([&] { check_thread(seat_of(plan, seat)); });
}
