#include "cli/library.h"

#include "cli/arguments.h"
#include "cli/library_hold.h"
#include "cli/messages.h"
#include "engine/worker_seats.h"
#include "gpu/interposer.h"
#include "launch/attachment.h"
#include "launch/environment.h"
#include "launch/neighbours.h"
#include "os/binding.h"
#include "report/plan_views.h"

namespace gpuseat::cli {
namespace {

std::string pair(std::string_view key, std::string_view value) {
  return sformat("{}{}{}{}", key, '\0', value, '\0');
}

std::string seat_pairs(const Plan& plan, const Seat& seat) {
  Strings indices;
  Strings uuids;
  Strings addresses;
  std::string_view vendor;
  for (const int at : seat.gpus) {
    const Gpu& gpu = plan.node.gpus[at];
    indices.push_back(std::to_string(gpu.index));
    uuids.push_back(gpu.uuid);
    addresses.push_back(gpu.at.pci);
    vendor = vendor_name(gpu.vendor);
  }
  std::string text = pair("seat", "") + pair("gpus", join(indices, ",")) + pair("uuids", join(uuids, ",")) +
                     pair("pci", join(addresses, ",")) + pair("vendor", vendor) +
                     pair("cpus", seat.cpus.list()) + pair("numa", seat.numa.list()) +
                     pair("nic", seat.nic < 0 ? "" : plan.node.nics[seat.nic].name);
  if (!plan.allocation.cores.keep) text += pair("bind-cpus", seat.cpus.list());
  if (plan.options.memory != MemoryPolicy::kNone)
    text +=
        pair(plan.options.memory == MemoryPolicy::kBind ? "bind-memory" : "prefer-memory", seat.numa.list());
  return text;
}

std::string shown_pairs(const Plan& plan, const Ints& ranks, const Environment& env) {
  return pair("warnings", join(texts_of(plan.remarks.all_warnings()), "\n")) +
         pair("json", report::plan_json(plan, ranks, env));
}

std::string plan_threads(Options options, const Environment& env, pid_t caller) {
  // The thread that asks may have been seated, and so have fewer CPUs than its process.
  const auto cpus = os::affinity(caller);
  if (cpus && !options.keep_cpus && !options.cpus && options.topology.empty() && os::set_affinity(*cpus))
    options.cpus = cpus;
  const launch::Launch launch = launch::prepare(options, env, launch::Purpose::kShow);
  const Plan& plan = launch.plan;
  std::string text = shown_pairs(plan, plan.known_ranks(), env);
  for (const Seat& seat : plan.seats) text += seat_pairs(plan, seat);
  return text;
}

/// With what must change in `env` for a process in the seat of each of `ranks` to have its of `environments`.
std::string seating_pairs(const Plan& plan, const Ints& ranks, const std::vector<Environment>& environments,
                          const Environment& env) {
  const auto name_in = [](const std::string& variable) { return variable.substr(0, variable.find('=')); };
  std::string text = shown_pairs(plan, ranks, env);
  for (int at = 0; at < length(ranks); ++at) {
    const Environment& seated = environments[at];
    text += seat_pairs(plan, plan.seats[ranks[at]]) + pair("load", gpu::library_to_load(seated));
    for (const std::string& variable : seated.entries()) {
      if (seated.find(name_in(variable)) != env.find(name_in(variable))) text += pair("set", variable);
    }
    for (const std::string& variable : env.entries()) {
      if (!seated.has(name_in(variable))) text += pair("unset", name_in(variable));
    }
  }
  return text;
}

std::string seat_caller(const Options& options, const Environment& env, const os::ProcessId& caller) {
  launch::LedgerEntry entry;
  launch::Launch launch = entry.prepare(options, env, launch::Purpose::kRun, caller);
  const std::optional<int> rank = launch.plan.allocation.own_rank;
  if (!rank) throw Error("-n starts copies, and this process is to seat itself", "leave it out");
  launch::attach(launch, {*rank}, caller);
  entry.keep();
  return seating_pairs(launch.plan, {*rank},
                       {launch::program_environment(launch, *rank, launch.plan.options.command)}, env);
}

Invocation read_call(const Strings& flags, bool reserves) {
  if (holds<std::string>(flags, "-h") || holds<std::string>(flags, "--help"))
    throw Error("the library prints no help", "see `gpuseat help run`");
  static constexpr std::array kHoldOptions{
      config::OptionSpec{"time-limit", "TIME", "", config::OptionSpec::kFlagOnly}};
  Invocation call{Environment::current()};
  config::add_variables(call.settings, config::seat_options(), call.env);
  config::add_variables(call.settings, config::reserve_options(), call.env);
  parse_arguments({.name = "run",
                   .options = reserves ? config::OptionSpecs(kHoldOptions) : config::OptionSpecs(),
                   .takes_program = holds<std::string>(flags, "--"),
                   .reserves = reserves},
                  flags, call);
  call.tables = config::add_files(call.settings, call.env);
  return call;
}

void answer(const Strings& arguments) {
  const auto caller =
      arguments.size() >= 2 ? os::process_status(to_int(arguments[1]).value_or(0)) : std::nullopt;
  if (!caller) throw Error("only libgpuseat calls this, and needs /proc for it", "see `gpuseat --help`");
  const std::string& verb = arguments[0];
  const Invocation call = read_call({arguments.begin() + 2, arguments.end()},
                                    verb == "reserve" || verb == "pool" || verb == "await");
  const Options options = config::read_options(call.settings);
  const auto reply = [](const std::string& pairs) { print(pairs + pair("end", "")); };
  if (verb == "seat") return reply(seat_caller(options, call.env, caller->id));
  if (verb == "plan") return reply(plan_threads(options, call.env, caller->id.pid));
  if (verb == "show") {
    const Plan plan = launch::LedgerEntry().prepare(options, call.env, launch::Purpose::kShow).plan;
    return reply(shown_pairs(plan, plan.known_ranks(), call.env));
  }
  if (verb == "await") {
    await_release(options.ledger_directory, join(call.operands, ""));
    return reply("");
  }
  if (verb != "reserve" && verb != "pool")
    throw Error(sformat("the library asks for {}, which is unknown", quoted(verb)), "install gpuseat again");
  const Hold hold(call, caller->id, verb == "pool");
  const Plan& plan = hold.launch().plan;
  engine::WorkerSeats seats(hold.launch(), caller->id);
  // From before the caller knows of its seats: a time limit must not end this process and spare the caller.
  const os::HeldSignals endings({SIGTERM, SIGHUP, SIGINT});
  reply(pair("reservation", hold.reservation_id()) +
        seating_pairs(plan, first_numbers(length(plan.seats)), seats.environments(), call.env));
  seats.serve(endings);
}

}  // namespace

int serve_library(const Strings& arguments) {
  try {
    answer(arguments);
    return 0;
  } catch (const Error& error) {
    print(pair("error", error.what()));
    return error.status();
  }
}

}  // namespace gpuseat::cli
