#include <cmath>

#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"
#include "report/top_views.h"

namespace gpuseat::report {
namespace {

using monitor::GpuView;
using monitor::ProcessView;

Json process_json(const ProcessView& process) {
  return {{"pid", process.on_gpu.pid},
          {"name", text_or_null(process.name)},
          {"local_rank", or_null(process.rank)},
          {"cpus", text_or_null(process.cpus.list())},
          {"place", text_or_null(place_name(process.place))},
          {"memory_mib", or_null(rounded(process.on_gpu.memory_mib))},
          {"mps", role_name(process.on_gpu.role)},
          {"user", text_or_null(process.user)},
          {"command", text_or_null(process.command)},
          {"job", text_or_null(process.job)},
          {"seconds", or_null(rounded(process.seconds))},
          {"cpu_percent", or_null(rounded(process.cpu_percent))},
          {"unreserved", process.unreserved}};
}

Json claims_json(const monitor::Claims& claims, bool waiting) {
  Json list = Json::array();
  for (const monitor::Claim& claim : claims) {
    list.push_back({{"id", claim.id},
                    {"user", claim.user},
                    {"pid", claim.pid},
                    {"command", claim.command},
                    {"gpus", claim.gpus},
                    {"since", std::llround(claim.since)},
                    {"time_limit_seconds", or_null(claim.time_limit)},
                    {"background", claim.background}});
    if (!waiting) list.back().update({{"lent", claim.lent}, {"lent_seconds", claim.lent_seconds}});
    if (waiting) list.back()["reason"] = text_or_null(claim.reason);
  }
  return list;
}

Json marks_json(const GpuView& view) {
  return {{"reserved_but_idle", view.idle_seconds.has_value()},
          {"used_but_not_reserved", view.has_unreserved_use()}};
}

/// All but the processes.
Json reading_json(const GpuView& view) {
  Json json{{"index", view.gpu.index < 0 ? Json() : Json(view.gpu.index)},
            {"pci", text_or_null(view.gpu.at.pci)},
            {"uuid", text_or_null(view.gpu.uuid)},
            {"model", text_or_null(view.gpu.model)}};
  for (std::size_t metric = 0; metric < gpu::kMetrics.size(); ++metric)
    json[std::string(gpu::kMetrics.at(metric).key)] = or_null(rounded(view.values.at(metric)));
  json["problem"] = text_or_null(view.problem);
  return json;
}

Json csv_row(const monitor::Snapshot& node, const GpuView& view) {
  Json row{{"time", time_text(node.time)}, {"host", node.host}};
  row.update(reading_json(view));
  Strings names;
  Strings users;
  Strings holders;
  for (const ProcessView& process : view.processes.value_or(std::vector<ProcessView>())) {
    if (process.name.empty() || process.on_gpu.role == gpu::Role::kServer) continue;
    intern(names, printable(process.name));
    intern(users, process.user);
  }
  for (const monitor::Claim& holder : view.holders) intern(holders, holder.user);
  row.update({{"programs", join(names, " ")},
              {"users", join(users, " ")},
              {"holders", join(holders, " ")},
              {"waiters", view.waiters.size()}});
  row.update(marks_json(view));
  return row;
}

}  // namespace

std::string place_name(monitor::Nearness place) {
  return std::array{"", "near", "mixed", "far"}.at(static_cast<std::size_t>(place));
}

std::string role_name(gpu::Role role) {
  return std::array{"no", "client", "server"}.at(static_cast<std::size_t>(role));
}

std::string top_json(const std::vector<monitor::Snapshot>& nodes) {
  Json gpus = Json::array();
  Json hosts = Json::array();
  for (const monitor::Snapshot& node : nodes) {
    hosts.push_back({{"host", node.host},
                     {"time", node.time},
                     {"problem", text_or_null(node.problem)},
                     {"waiters", claims_json(node.waiters, true)},
                     {"ledger_problem", text_or_null(node.ledger_problem)}});
    for (const GpuView& view : node.gpus) {
      Json& json = gpus.emplace_back(Json{{"host", node.host}});
      json.update(reading_json(view));
      json.update({{"holders", claims_json(view.holders, false)}, {"waiters", view.waiters}});
      json.update(marks_json(view));
      json["processes"] = view.processes ? Json::array() : Json();
      for (const ProcessView& process : view.processes.value_or(std::vector<ProcessView>()))
        json["processes"].push_back(process_json(process));
    }
  }
  return dump({{"schema", 1}, {"nodes", hosts}, {"gpus", gpus}}, -1);
}

std::string top_csv(const std::vector<monitor::Snapshot>& nodes, bool with_heading) {
  std::string text;
  if (with_heading) {
    const Json blank = csv_row({}, {});
    Strings keys;
    for (const auto& item : blank.items()) keys.push_back(item.key());
    text = join(keys, ",") + "\n";
  }
  for (const monitor::Snapshot& node : nodes) {
    for (const GpuView& view : node.gpus) {
      Strings cells;
      for (const Json& value : csv_row(node, view)) cells.push_back(csv_cell(value));
      text += join(cells, ",") + "\n";
    }
  }
  return text;
}

}  // namespace gpuseat::report
