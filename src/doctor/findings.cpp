#include "doctor/findings.h"

namespace gpuseat::doctor {

Findings diagnose(const Facts& facts) {
  Findings findings;
  check_setup(facts, findings);
  for (const Crowd& crowd : facts.crowds) check_crowd(facts, crowd, findings);

  const auto explains_refusal = [&](const Finding& finding) {
    return (finding.id == "bad-gpu-mask" && contains(facts.refusal, "names no GPU")) ||
           (finding.id == "exclusive-mode" && finding.severity == Severity::kError);
  };
  if (!facts.refusal.empty() && std::none_of(findings.begin(), findings.end(), explains_refusal)) {
    const std::size_t cut = facts.refusal.rfind("; ");
    findings.push_back({"cannot-seat", Severity::kError,
                        "`gpuseat run` would refuse: " + facts.refusal.substr(0, cut),
                        facts.refusal.substr(std::min(cut, facts.refusal.size() - 2) + 2)});
  }
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& one, const Finding& other) { return one.severity > other.severity; });
  return findings;
}

}  // namespace gpuseat::doctor
