#include "report/tune_views.h"

#include "report/json.h"
#include "report/markup.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

using tune::TrialFinding;
using tune::TuneResult;

std::vector<const TrialFinding*> by_count(const TuneResult& result) {
  std::vector<const TrialFinding*> order;
  for (const TrialFinding& finding : result.search.findings()) order.push_back(&finding);
  const auto key = [](const tune::Candidate& choice) {
    return std::tuple(choice.per_gpu, choice.mps, -choice.share, choice.connections, choice.sync);
  };
  std::sort(order.begin(), order.end(), [&](const TrialFinding* one, const TrialFinding* other) {
    return key(one->choice) < key(other->choice);
  });
  return order;
}

Json finding_json(const TuneResult& result, const TrialFinding& finding) {
  const tune::Candidate& choice = finding.choice;
  return {{"per_gpu", choice.per_gpu},
          {"mps", choice.mps},
          {"share", choice.share < 100 ? Json(choice.share) : Json()},
          {"connections", or_null(choice.connections)},
          {"sync", choice.sync ? Json(sync_name(*choice.sync)) : Json()},
          {"runs", finding.scores.count()},
          {"value", finding.stands() ? Json(result.figure(finding)) : Json()},
          {"uncertainty", or_null(result.uncertainty(finding))},
          {"gain", finding.stands() ? Json(result.gain(finding)) : Json()},
          {"rejected", text_or_null(finding.rejection)}};
}

std::string conclusion(const TuneResult& result) {
  const TrialFinding& best = result.search.winner();
  if (result.search.findings().size() == 1) return "Only one process was measured.";
  if (&best == &result.search.findings().front())
    return "One process is best: nothing else was clearly faster.";
  return sformat("Best: {}, at {:.2f} x one process.", tune::describe(best.choice), result.gain(best));
}

}  // namespace

std::string tune_text(const TuneResult& result, const std::string& use) {
  std::vector<Strings> rows{{result.gpu_model.empty() ? "COPIES" : "PER GPU", "MPS", "SHARE", "CONNECTIONS",
                             "SYNC", upper(result.unit), "+/-", "RUNS", "GAIN", "NOTE"}};
  for (const TrialFinding* finding : by_count(result)) {
    const tune::Candidate& choice = finding->choice;
    const auto uncertainty = result.uncertainty(*finding);
    const bool stands = finding->stands();
    rows.push_back({std::to_string(choice.per_gpu), choice.mps ? "on" : "off",
                    choice.share < 100 ? std::to_string(choice.share) : "",
                    choice.connections ? std::to_string(*choice.connections) : "",
                    choice.sync ? sync_name(*choice.sync) : "",
                    stands ? figure_text(result.figure(*finding)) : "",
                    uncertainty ? sformat("{:.1f}%", *uncertainty * 100) : "",
                    stands ? std::to_string(finding->scores.count()) : "",
                    stands ? sformat("{:.2f}", result.gain(*finding)) : "",
                    finding == &result.search.winner() ? "best"
                    : stands                           ? ""
                                                       : "rejected: " + finding->rejection});
  }
  const std::string where =
      result.gpu_model.empty() ? "" : sformat(" on {} x {}", result.cards, printable(result.gpu_model));
  return sformat("{}\n{} in {}{}. {}\n{}\nUse: {}\n", aligned(rows), counted(result.search.trials(), "trial"),
                 duration_text(result.seconds), where,
                 result.search.noise() ? "+/- is one standard error, judged from the repeats."
                                       : "None was repeated, so the noise is unknown.",
                 conclusion(result), printable(use));
}

std::string tune_json(const TuneResult& result, const std::string& use) {
  Json settings = Json::array();
  for (const TrialFinding& finding : result.search.findings())
    settings.push_back(finding_json(result, finding));
  return dump({{"schema", 1},
               {"gpu_model", text_or_null(result.gpu_model)},
               {"unit", result.unit},
               {"lower_is_better", result.lower_is_better},
               {"trials", result.search.trials()},
               {"seconds", result.seconds},
               {"best", finding_json(result, result.search.winner())},
               {"use", use},
               {"settings", settings}});
}

std::string tune_svg(const TuneResult& result, const std::string& title) {
  constexpr int kLeft = 290;
  constexpr int kLongestBar = 380;
  constexpr int kTop = 64;
  constexpr int kRow = 28;
  double most = 1;
  for (const TrialFinding* finding : by_count(result)) {
    if (finding->stands())
      most = std::max(most, result.gain(*finding) * (1 + result.uncertainty(*finding).value_or(0)));
  }
  const auto x_of = [&](double gain) { return kLeft + static_cast<int>(kLongestBar * gain / most); };
  std::string body = text_at(16, 24, title.substr(0, 100), R"(font-size="15" font-weight="bold")") +
                     text_at(16, 44, conclusion(result));
  int y = kTop;
  for (const TrialFinding* finding : by_count(result)) {
    body += text_at(kLeft - 8, y + 15, tune::describe(finding->choice), R"(text-anchor="end")");
    if (finding->stands()) {
      const double gain = result.gain(*finding);
      const double spread = gain * result.uncertainty(*finding).value_or(0);
      body += sformat(
          R"(<rect x="{}" y="{}" width="{}" height="20" fill="{}"/><path d="M{} {}H{}" stroke="#000000" stroke-width="2"/>)",
          kLeft, y, x_of(gain) - kLeft, finding == &result.search.winner() ? "#2a9d6f" : "#a8c5da",
          x_of(gain - spread), y + 10, x_of(gain + spread));
      body += text_at(x_of(gain + spread) + 6, y + 15,
                      sformat("{:.2f} x ({} {})", gain, figure_text(result.figure(*finding)), result.unit));
    } else {
      body += text_at(kLeft + 6, y + 15, "rejected", R"(fill="#b00020")");
    }
    y += kRow;
  }
  body += sformat(R"(<path d="M{} {}V{}" stroke="#555555" stroke-dasharray="3 3"/>)", x_of(1), kTop - 6, y);
  body += text_at(x_of(1), y + 14, "one process", R"(text-anchor="middle" fill="#555555")");
  return svg_document(kLeft + kLongestBar + 210, y + 28, title, body);
}

}  // namespace gpuseat::report
