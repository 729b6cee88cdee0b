#include "cli/show_plan.h"

#include "cli/messages.h"
#include "report/plan_views.h"

namespace gpuseat::cli {

void show_plan(launch::Launch& launch, const Ints& ranks, const config::Settings& settings) {
  if (settings.is_on("json")) {
    print(report::plan_json(launch.plan, ranks, launch.env));
  } else {
    print(report::plan_table(launch.plan, ranks) +
          (settings.is_on("explain") ? report::plan_reasons(launch.plan, ranks, launch.env) : ""));
  }
  say_warnings(launch.plan);
}

}  // namespace gpuseat::cli
