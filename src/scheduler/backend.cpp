#include "scheduler/backend.h"

#include "base/error.h"
#include "os/files.h"

namespace gpuseat::scheduler {

std::vector<os::Helper> Backend::on_every_node(const Surroundings& /*around*/, bool /*all_gpus*/) const {
  throw Error(sformat("--all-nodes does not work under {}", advice().title), "leave it out");
}

bool Backend::is_installed(const Environment& env) const {
  const Strings submit = words(facts().submit);
  return !submit.empty() && os::find_program(submit.front(), env.get("PATH"));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): those that can visit change their copy
Visit Backend::visit(const std::string& /*job*/, Environment /*env*/) const {
  throw Error(facts().name.empty() ? "--job needs Slurm or Flux, and the commands of neither are on PATH"
                                   : sformat("--job does not work under {}", advice().title),
              "use `gpuseat top` within the job, or record the job with --report");
}

Visit visit_job(const std::string& job, const Environment& env) {
  // Flux is often installed beside another scheduler, and its ids look like no other's.
  const bool of_flux = !flux_backend().submitted_id(job).empty() && flux_backend().is_installed(env);
  return backend(of_flux ? Scheduler::kFlux : installed_scheduler(env)).visit(job, env);
}

std::string Backend::submitted_id(const std::string& line) const {
  const bool bare = words(line).size() == 1 && std::isdigit(static_cast<unsigned char>(line[0])) != 0;
  return bare ? line : "";
}

const Backend& backend(Scheduler scheduler) {
  static const Backend none;
  switch (scheduler) {
    case Scheduler::kSlurm:
      return slurm_backend();
    case Scheduler::kPbs:
      return pbs_backend();
    case Scheduler::kLsf:
      return lsf_backend();
    case Scheduler::kFlux:
      return flux_backend();
    case Scheduler::kGridEngine:
      return grid_engine_backend();
    case Scheduler::kHtCondor:
      return htcondor_backend();
    default:
      return none;
  }
}

std::string answer_of(const Strings& command, const Environment& env) {
  const os::Finished finished = os::run_helper({command, env}, os::Deadline(os::Milliseconds(15000)));
  return finished.status == 0 ? finished.output : "";
}

std::optional<double> clock_seconds(const std::string& text) {
  const Strings halves = split(text, '-');
  if (halves.empty()) return std::nullopt;
  double seconds = 0;
  for (const std::string& field : split(halves.back(), ':')) {
    if (!to_int(field)) return std::nullopt;
    seconds = seconds * 60 + *to_int(field);
  }
  return seconds + (halves.size() > 1 ? to_int(halves.front()).value_or(0) * 86400.0 : 0);
}

int slots_here(const Strings& slot_hosts, std::string_view host) {
  return length(filtered(slot_hosts, [&](const std::string& one) { return same_host(one, host); }));
}

std::vector<std::pair<std::string, int>> distinct_hosts(const Strings& slot_hosts) {
  Strings seen;
  std::vector<std::pair<std::string, int>> hosts;
  for (int slot = 0; slot < length(slot_hosts); ++slot) {
    if (intern(seen, slot_hosts[slot]) == length(hosts)) hosts.emplace_back(slot_hosts[slot], slot);
  }
  if (hosts.empty())
    throw Error("the job's list of hosts cannot be read",
                "run this from the job script, or leave out --all-nodes");
  return hosts;
}

std::string plain_value(const std::string& text, std::string_view option, std::string_view refused) {
  if (const auto at = text.find_first_of(refused); at != std::string::npos) {
    throw Error(sformat("{} {}: this scheduler cannot take {} there", option, quoted(text),
                        quoted(text.substr(at, 1))),
                "take it out");
  }
  return shell_word(text) == text ? text : "\"" + text + "\"";
}

}  // namespace gpuseat::scheduler
