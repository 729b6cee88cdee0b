#include <array>

#include "cli/messages.h"
#include "cli/queue.h"
#include "config/options.h"
#include "report/usage_views.h"

namespace gpuseat::cli {
namespace {

constexpr std::string_view kGroupings = "user|gpu|job";
constexpr auto kUsageOptions = std::to_array<config::OptionSpec>({
    {"since", "TIME", "how far back to look, such as 24h or 30d (default 7d)", config::OptionSpec::kFlagOnly},
    {"by", kGroupings, "what each row stands for", config::OptionSpec::kFlagOnly},
    {"json", "", "print JSON", config::OptionSpec::kFlagOnly},
    {"csv", "", "print CSV", config::OptionSpec::kFlagOnly},
    config::kHistoryOption,
});
constexpr double kWeekSeconds = 7 * 86400;

int show_usage(const Invocation& call) {
  const config::Settings& settings = call.settings;
  if (settings.is_on("json") && settings.is_on("csv"))
    throw Error("--json and --csv both want standard output", "leave one of them out");
  const config::Setting* since = settings.find("since");
  const config::Setting* by = settings.find("by");
  const double now = os::wall_time();
  ledger::Usage usage(static_cast<ledger::Grouping>(by == nullptr ? 0 : by->as_choice(kGroupings)),
                      now - (since == nullptr ? kWeekSeconds : since->as_seconds()), now);
  const Strings problems =
      ledger::read_history(settings.text("history-dir", ledger::kUsualHistoryDirectory), usage.since(),
                           [&](const ledger::Tenure& tenure) { usage.add(tenure); });
  for (const std::string& problem : problems) say("warning", problem + "; some hours may be missing");
  print(settings.is_on("json")  ? report::usage_json(usage)
        : settings.is_on("csv") ? report::usage_csv(usage)
                                : report::usage_text(usage));
  return 0;
}

constexpr Command kUsageCommand{"usage",
                                "Show who has held the GPUs for how long, and how busy they were",
                                "gpuseat usage [--since TIME] [--by user|gpu|job] [--json|--csv]",
                                kUsageOptions,
                                false,
                                show_usage,
                                false,
                                kSettingsFiles};

}  // namespace

const Command& usage_command() { return kUsageCommand; }

}  // namespace gpuseat::cli
