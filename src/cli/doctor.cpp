#include <array>

#include "cli/command.h"
#include "cli/messages.h"
#include "doctor/capture.h"
#include "os/files.h"
#include "report/doctor_views.h"

namespace gpuseat::cli {
namespace {

constexpr auto kDoctorOptions = std::to_array<config::OptionSpec>({
    {"json", "", "print JSON", config::OptionSpec::kFlagOnly},
    {"capture", "FILE", "also save the topology and the relevant variables, for a bug report",
     config::OptionSpec::kFlagOnly},
});

int examine(const Invocation& call) {
  const doctor::Facts facts = doctor::gather_facts(config::read_options(call.settings), call.env);
  const doctor::Findings findings = doctor::diagnose(facts);
  if (const config::Setting* file = call.settings.find("capture"))
    os::write_user_file(file->text(), doctor::capture(facts, findings, GPUSEAT_VERSION));
  print(call.settings.is_on("json") ? report::doctor_json(facts, findings)
                                    : report::doctor_text(facts, findings));
  return !findings.empty() && findings.front().severity == doctor::Severity::kError ? 1 : 0;
}

constexpr Command kDoctorCommand{.name = "doctor",
                                 .summary = "Check the node, the environment and the running processes",
                                 .usage = "[mpirun ...] gpuseat doctor [-n N] [OPTIONS]",
                                 .options = kDoctorOptions,
                                 .run = examine,
                                 .unused = "mps-log-dir mps-timeout"};

}  // namespace

const Command& doctor_command() { return kDoctorCommand; }

}  // namespace gpuseat::cli
