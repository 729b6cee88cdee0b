#include "script/site.h"

#include "base/id_set.h"
#include "base/lists.h"
#include "config/options.h"

namespace gpuseat::script {
namespace {

constexpr std::string_view kScriptKeys =
    "scheduler launcher queue account time modules module-command directives forbidden gpu-request "
    "queue-request launcher-flags setup exclusive host-mem parallel-environment";
constexpr std::string_view kQueueKeys =
    "gpus-per-node cores-per-node max-nodes max-time gpu-request directives launcher launcher-flags setup "
    "exclusive";

/// The key at `depth`, if it is among `known` and nothing but a number of GPUs follows it.
std::string key_at(const config::TomlEntry& entry, std::size_t depth, std::string_view known) {
  std::string name = config::normal_key(entry.key[depth]);
  const std::size_t below = entry.key.size() - depth - 1;
  if (holds(words(known), name) && (below == 0 || (below == 1 && name == "gpu-request"))) return name;
  throw Error(sformat("{}: {} is not a setting", entry.origin, quoted(join(entry.key, "."))),
              "use one of " + join(words(known), ", "));
}

void add_gpu_request(GpuRequests& requests, const config::TomlEntry& entry, const config::Setting& setting) {
  const bool for_any = config::normal_key(entry.key.back()) == "gpu-request";
  const int gpus =
      for_any ? 0
              : config::Setting{{entry.key.back()}, entry.origin + ": the number of GPUs"}.as_integer(
                    1, kMostGpus);
  requests.emplace(gpus, setting.text());
}

void add_to_queue(Queue& queue, const config::TomlEntry& entry, const config::Setting& setting) {
  const std::string name = key_at(entry, 2, kQueueKeys);
  // The user's file comes first, and stands.
  const auto fill = [](auto& field, auto value) { field = field.value_or(value); };
  if (name == "gpus-per-node") fill(queue.gpus_per_node, setting.as_integer(0, kMostGpus));
  if (name == "cores-per-node") fill(queue.cores_per_node, setting.as_integer(1, IdSet::kLimit));
  if (name == "max-nodes") fill(queue.most_nodes, setting.as_integer(1, 1000000));
  if (name == "max-time") fill(queue.longest_seconds, setting.as_seconds());
  if (name == "exclusive") fill(queue.exclusive, setting.as_switch());
  if (name == "directives") append(queue.directives, setting.values);
  if (name == "setup") append(queue.setup, setting.values);
  if (name == "launcher") fill(queue.launcher, setting.text());
  if (name == "launcher-flags") fill(queue.launcher_flags, join(setting.values, " "));
  if (name == "gpu-request") add_gpu_request(queue.gpu_requests, entry, setting);
}

}  // namespace

Site read_site(const std::vector<config::TableEntry>& entries) {
  Site site;
  for (const auto& [entry, level] : entries) {
    if (config::normal_key(entry.key.front()) == "reserve") continue;
    const config::Setting setting{entry.values, sformat("{}: {}", entry.origin, entry.key.back()), level};
    const bool in_queues = config::normal_key(entry.key.front()) == "queues";
    if (entry.key.size() < (in_queues ? 3U : 2U) && !entry.values.empty()) {
      throw setting.refuse("must be a table", in_queues ? "write [queues.NAME] above its keys"
                                                        : "write [script] above its keys");
    }
    if (entry.key.size() == 1) continue;
    if (in_queues) {
      Queue& queue = site.queues[entry.key[1]];
      if (entry.key.size() > 2) add_to_queue(queue, entry, setting);
    } else if (const std::string name = key_at(entry, 1, kScriptKeys); name == "gpu-request") {
      add_gpu_request(site.gpu_requests, entry, setting);
    } else {
      site.defaults.offer(name, setting);
    }
  }
  return site;
}

}  // namespace gpuseat::script
