#include "sources/needs.h"

#include <cmath>

#include "base/lists.h"
#include "config/options.h"

namespace gpuseat::sources {
namespace {

double gpus_in(const config::Setting& value) {
  const std::string text = lower(trim(value.text()));
  const Strings parts = split(text, '/');
  double gpus = text == "none" ? 0 : to_double(text).value_or(-1);
  if (parts.size() == 2 && to_int(parts[1]) > 0) gpus = to_double(parts[0]).value_or(-1) / *to_int(parts[1]);
  if (gpus == 0 || (gpus >= 0.01 && gpus <= 1) || (gpus > 1 && gpus <= kMostGpus && gpus == std::floor(gpus)))
    return gpus;
  throw value.refuse("is not a number of GPUs", "give 0, a part such as 1/4 or 0.25, or a whole number");
}

}  // namespace

Needs Needs::over(const Needs& usual) const {
  return {gpus ? gpus : usual.gpus,    gpu_mib ? gpu_mib : usual.gpu_mib, cores ? cores : usual.cores,
          ranks ? ranks : usual.ranks, seconds ? seconds : usual.seconds, starts_ranks || usual.starts_ranks};
}

std::string need_name(std::string_view name) {
  std::string plain = replaced(replaced(lower(name), "_", "-"), " ", "-");
  if (plain == "gpu-memory") return "gpu-mem";
  if (plain == "walltime" || plain == "timeout") return "time";
  return holds<std::string>({"gpus", "gpu-mem", "cores", "ranks", "time"}, plain) ? plain : "";
}

void set_need(Needs& needs, const std::string& name, const config::Setting& value) {
  if (trim(value.text()).empty()) return;
  if (name == "gpus") needs.gpus = gpus_in(value);
  if (name == "gpu-mem") needs.gpu_mib = value.as_mebibytes();
  if (name == "cores") needs.cores = value.as_integer(1, IdSet::kLimit);
  if (name == "ranks") needs.ranks = value.as_integer(1, kMostRanks);
  if (name == "time") needs.seconds = value.as_seconds();
}

Needs parse_needs(std::string_view text, const std::string& origin) {
  Needs needs;
  for (const std::string& word : words(text)) {
    const std::size_t equals = word.find('=');
    const std::string name = need_name(word.substr(0, equals));
    if (equals == std::string::npos || name.empty()) {
      throw Error(sformat("{}: {} is not a need", origin, quoted(word)),
                  "write any of gpus=2, gpu-mem=10G, cores=4, ranks=8 and time=2h");
    }
    set_need(needs, name, {{word.substr(equals + 1)}, sformat("{}: {}", origin, name)});
  }
  return needs;
}

std::string needs_text(const Needs& needs) {
  Strings parts;
  if (needs.gpus) parts.push_back(sformat("gpus={:.3g}", *needs.gpus));
  if (const auto mib = needs.gpu_mib)
    parts.push_back(*mib % 1024 == 0 ? sformat("gpu-mem={}G", *mib / 1024) : sformat("gpu-mem={}M", *mib));
  if (needs.cores) parts.push_back(sformat("cores={}", *needs.cores));
  if (needs.ranks) parts.push_back(sformat("ranks={}", *needs.ranks));
  if (needs.seconds) parts.push_back(sformat("time={}s", *needs.seconds));
  return join(parts, " ");
}

}  // namespace gpuseat::sources
