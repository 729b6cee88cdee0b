#include "placement/seat_environment.h"
#include "report/json.h"
#include "report/plan_views.h"

namespace gpuseat::report {
namespace {

Json gpu_json(const Gpu& gpu) {
  return {{"index", gpu.index < 0 ? Json() : Json(gpu.index)},
          {"pci", text_or_null(gpu.at.pci)},
          {"uuid", text_or_null(gpu.uuid)},
          {"vendor", lower(vendor_name(gpu.vendor))},
          {"model", text_or_null(gpu.model)},
          {"part", text_or_null(gpu.part)}};
}

Json seat_json(const Plan& plan, int rank, const Environment& env) {
  const Seat& seat = plan.seats[rank];
  Json gpus = Json::array();
  for (const int gpu : seat.gpus) gpus.push_back(gpu_json(plan.node.gpus[gpu]));
  Json set = Json::object();
  Json unset = Json::array();
  for (const auto& [name, value] : placement::seat_environment(plan, rank, env)) {
    if (value) {
      set[name] = *value;
    } else {
      unset.push_back(name);
    }
  }
  return {{"local_rank", rank},
          {"gpus", gpus},
          {"cpus", text_or_null(seat.cpu_list())},
          {"numa", text_or_null(seat.numa.list())},
          {"nic", seat.nic < 0 ? Json() : Json(plan.node.nics[seat.nic].name)},
          {"cores", seat.cores == 0 ? Json() : Json(seat.cores)},
          {"near_cores", seat.cores == 0 || seat.gpus.empty() ? Json() : Json(seat.near_cores)},
          {"mps", mps_action(plan, {rank})},
          {"share", seat.share ? Json(*seat.share) : Json()},
          {"env", set},
          {"unset", unset}};
}

}  // namespace

std::string plan_json(const Plan& plan, const Ints& ranks, const Environment& env) {
  const Warnings warnings = plan.remarks.all_warnings();
  Json details = Json::array();
  for (const auto& [id, cause, remedy] : warnings)
    details.push_back({{"id", id}, {"cause", cause}, {"remedy", remedy}});
  Json seats = Json::array();
  for (const int rank : ranks) seats.push_back(seat_json(plan, rank, env));
  return dump({{"schema", 1},
               {"mps", mps_action(plan, ranks)},
               {"warnings", texts_of(warnings)},
               {"warning_details", details},
               {"local_size", plan.seats.size()},
               {"seats", seats},
               {"reasons", plan.remarks.reasons}});
}

}  // namespace gpuseat::report
