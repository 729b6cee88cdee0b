#include <fcntl.h>

#include <array>

#include "cli/command.h"
#include "cli/messages.h"
#include "os/descriptor.h"
#include "os/files.h"
#include "report/run_views.h"
#include "report/table.h"

namespace gpuseat::cli {
namespace {

using enum config::OptionSpec::Reach;

constexpr auto kReportOptions = std::to_array<config::OptionSpec>({
    {"compare", "", "show two runs side by side", kFlagOnly},
    {"run", "N|all", "which run to show, if the directory holds several (default: the latest)", kFlagOnly},
    {"html", "FILE|none", "where to write the web page (default: report.html in DIR, or compare.html in B)",
     kFlagOnly},
    {"brief", "", "print only a few lines, and write no page", kFlagOnly},
    {"json", "", "print JSON instead of text", kFlagOnly},
});

std::optional<int> chosen_run(const config::Settings& settings) {
  if (lower(settings.text("run")) == "all") return monitor::kAllRuns;
  return settings.integer("run", 1, monitor::kMostRecordings);
}

std::string usual_page(const Strings& places) {
  const std::string name = places.size() > 1 ? "compare.html" : "report.html";
  const auto status = os::file_status(places.back());
  if (!status || !S_ISDIR(status->st_mode)) return sformat("{}.{}", places.back(), name);
  return places.back() + (places.back().ends_with('/') ? "" : "/") + name;
}

int report_runs(const Invocation& call) {
  const config::Settings& settings = call.settings;
  Strings places = call.files;
  append(places, call.operands);
  if (places.size() != (settings.is_on("compare") ? 2U : 1U)) {
    throw Error("`gpuseat report` takes one directory of recordings, or two with --compare",
                "name the one that --report was given");
  }
  report::Summaries summaries;
  for (const std::string& place : places)
    summaries.push_back(monitor::summarise(place, chosen_run(settings)));
  const bool json = settings.is_on("json");
  const bool brief = settings.is_on("brief");
  if (json && brief) throw Error("--json and --brief cannot both be given", "leave one of them out");
  if (!brief) print(json ? report::runs_json(summaries) : report::runs_text(summaries));
  for (std::size_t i = 0; brief && i < summaries.size(); ++i) print(report::run_brief(summaries[i]));

  const std::string page = settings.text("html", brief ? "none" : usual_page(places));
  if (lower(page) == "none") return 0;
  try {
    // It shows the command, so a new page is for its owner alone until they pass it on.
    static_cast<void>(os::Descriptor::open(page, O_WRONLY | O_CREAT | O_EXCL, 0600));
    os::write_user_file(page, report::runs_html(summaries));
  } catch (const Error& error) {
    if (settings.find("html") != nullptr) throw;
    // Someone else's recordings can still be summed up.
    say("warning", sformat("{}, or name another place with --html", error.what()));
    return 0;
  }
  if (!json) print(sformat("\nThe page is {}\n", report::printable(page)));
  return 0;
}

constexpr Command kReportCommand{
    "report",
    "Show what the GPUs did in a run that --report recorded, and give advice",
    "gpuseat report [OPTIONS] DIR\n       gpuseat report [OPTIONS] --compare A B",
    kReportOptions,
    true,
    report_runs,
    true,
    ""};

}  // namespace

const Command& report_command() { return kReportCommand; }

}  // namespace gpuseat::cli
