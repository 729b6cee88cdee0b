#include "report/doctor_views.h"

#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

std::string severity_name(doctor::Severity severity) {
  return std::array{"note", "warning", "error"}.at(static_cast<std::size_t>(severity));
}

}  // namespace

std::string doctor_text(const doctor::Facts& facts, const doctor::Findings& findings) {
  const launch::Situation& here = facts.here;
  std::string text;
  for (const auto& [id, severity, evidence, remedy] : findings)
    text += sformat("{}: {}\n{}{}\n", severity_name(severity), id, paragraph(evidence, "  "),
                    paragraph("Remedy: " + remedy, "  "));
  Strings counts;
  for (const auto severity : {doctor::Severity::kError, doctor::Severity::kWarning}) {
    const auto count = filtered(findings, [&](const doctor::Finding& finding) {
                         return finding.severity == severity;
                       }).size();
    if (count > 0) counts.push_back(counted(count, severity_name(severity)));
  }
  const std::size_t running = facts.crowds.front().occupants.size();
  return text +
         sformat("{}: {} with {} running {}, {}{}: {}.\n",
                 printable(facts.described() ? here.options.topology : here.around.host),
                 counted(facts.gpus.allocation.gpus.size(), "GPU"), running,
                 running == 1 ? "process" : "processes",
                 counted(here.node.cores_touching(facts.cpus), "core"),
                 here.node.driver_version.empty() ? "" : ", driver " + printable(here.node.driver_version),
                 counts.empty() ? "nothing is wrong" : join(counts, " and "));
}

std::string doctor_json(const doctor::Facts& facts, const doctor::Findings& findings) {
  Json list = Json::array();
  for (const auto& [id, severity, evidence, remedy] : findings)
    list.push_back(
        {{"id", id}, {"severity", severity_name(severity)}, {"evidence", evidence}, {"remedy", remedy}});
  return dump({{"schema", 1}, {"host", facts.here.around.host}, {"findings", list}});
}

}  // namespace gpuseat::report
