#include "measure/bench.h"

#include "base/error.h"
#include "placement/sharing.h"

namespace gpuseat::measure {
namespace {

/// Whatever the settings say of sharing, the probes measure the plain card.
Options plain(const Options& given) {
  return {{},
          {.gpus = given.gpus,
           .exclude_gpus = given.exclude_gpus,
           .vendor = VendorChoice::kNvidia,
           .gpus_asked_by = "`gpuseat bench`"},
          {.cpus = given.cpus},
          {},
          given};
}

Environment without_share(Environment env) {
  env.apply({{placement::kShareVariable, std::nullopt}});
  return env;
}

}  // namespace

Bench::Bench(const BenchOptions& request)
    : request_(request),
      options_(plain(request.options)),
      pool_(options_, without_share(request.env), ledger::Kind::kRun, {"bench"}),
      gpus_(pool_.plan().allocation.gpus.positions()) {}

const launch::Launch& Bench::seat(int processes, int gpus_each, MpsMode mps) {
  Options options = options_;
  options.gpus_per_rank = gpus_each;
  options.mps = mps;
  for (const Warning& warning : pool_.arrange(processes, options)) request_.say("warning", warning.text());
  return pool_.launch();
}

}  // namespace gpuseat::measure
