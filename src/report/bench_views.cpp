#include "report/bench_views.h"

#include "base/statistics.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

using measure::Arrangement;
using measure::LatencyRow;
using measure::Route;
using measure::ShareResult;

std::string arrangement_name(Arrangement arrangement) {
  return std::array{"threads", "same-device", "processes", "mps"}.at(static_cast<std::size_t>(arrangement));
}

std::string microseconds(double seconds) { return sformat("{:.{}f}", seconds * 1e6, seconds < 1e-4 ? 1 : 0); }

Strings timing_cells(const measure::Timing& timing) {
  return {microseconds(timing.first), sformat("{} ({}-{})", microseconds(timing.median),
                                              microseconds(timing.low), microseconds(timing.high))};
}

Json timing_json(const measure::Timing& timing) {
  const auto micro = [](double seconds) { return or_null(rounded(seconds * 1e6)); };
  return {{"first_us", micro(timing.first)},
          {"median_us", micro(timing.median)},
          {"p10_us", micro(timing.low)},
          {"p90_us", micro(timing.high)},
          {"calls_per_s", std::llround(timing.calls_per_second)}};
}

/// "0,1" or "0 x4".
std::string places(const Node& node, const LatencyRow& row) {
  Strings labels;
  Ints counts;
  for (const measure::Worker& worker : row.workers) {
    const int at = intern(labels, worker.gpu < 0 ? worker.uuid : node.gpus[worker.gpu].label());
    counts.resize(labels.size());
    ++counts[at];
  }
  for (int i = 0; i < length(labels); ++i) labels[i] += counts[i] > 1 ? sformat(" x{}", counts[i]) : "";
  return join(labels, ", ");
}

std::string cost_of_mistake(const measure::Latency& latency) {
  const LatencyRow& mistaken = latency.rows.back();
  if (mistaken.arrangement != Arrangement::kSameDevice) return "";
  if (latency.gpus == 1) return "With one GPU the mistake costs nothing: all threads belong on it anyway.\n";
  const LatencyRow& right = latency.rows[latency.rows.size() / 2 - 1];
  return sformat(
      "With the device chosen in the main thread alone, {} ran on GPU {}: a launch took {:.1f} times as "
      "long, and a copy {:.1f}.\n",
      counted(mistaken.workers.size(), "thread"), places(latency.node, mistaken),
      mistaken.launch.median / right.launch.median, mistaken.copy.median / right.copy.median);
}

std::string worth_of_nearness(const measure::Bandwidth& bandwidth) {
  Sample near;
  Sample far;
  for (const Route& route : bandwidth.routes) {
    if (route.gpu) (route.near ? near : far).add(route.rates.to_device + route.rates.to_host);
  }
  if (near.count() == 0 || far.count() == 0)
    return sformat("All of the job's cores are {} its GPUs, so near and far cannot be compared.\n",
                   far.count() == 0 ? "near" : "far from");
  return sformat("Near memory gives {:.2f} times the bandwidth of far memory.\n", near.mean() / far.mean());
}

std::string verdict(const ShareResult& result) {
  if (!result.failure.empty()) return "not checked: " + result.failure;
  Strings formats;
  for (const measure::Products& products : result.products) {
    if (products.wrong > 0) formats.push_back(upper(products.format));
  }
  return formats.empty() ? "right" : "WRONG in " + join(formats, ", ");
}

std::string range_text(int first, int last) {
  return first == last ? std::to_string(first) : sformat("{}-{}", first, last);
}

std::string share_bands(const std::vector<ShareResult>& results) {
  std::vector<Strings> rows{{"SHARES", "SMS", "RESULT"}};
  for (std::size_t first = 0, end = 0; first < results.size(); first = end) {
    while (end < results.size() && verdict(results[end]) == verdict(results[first])) ++end;
    rows.push_back({range_text(results[first].share, results[end - 1].share),
                    range_text(results[first].multiprocessors, results[end - 1].multiprocessors),
                    verdict(results[first])});
  }
  return aligned(rows);
}

}  // namespace

std::string bench_text(const measure::Latency& latency) {
  std::vector<Strings> rows{
      {"AS", "N", "ON GPU", "SETUP MS", "FIRST LAUNCH", "LAUNCH", "FIRST COPY", "COPY"}};
  for (const LatencyRow& row : latency.rows) {
    std::vector<double> setups;
    for (const measure::Worker& worker : row.workers) setups.push_back(worker.setup_seconds);
    rows.push_back({arrangement_name(row.arrangement), std::to_string(row.workers.size()),
                    places(latency.node, row), sformat("{:.0f}", median(setups) * 1e3)});
    append(rows.back(), timing_cells(row.launch));
    append(rows.back(), timing_cells(row.copy));
  }
  return aligned(rows) +
         "\nMicroseconds to launch an empty kernel and wait for it, and to copy 512 KiB to the host: the "
         "first call, then\n"
         "the median of warmed-up calls with their 10th and 90th percentiles. Each worker named its GPU by "
         "UUID.\n" +
         cost_of_mistake(latency);
}

std::string bench_json(const measure::Latency& latency) {
  Json rows = Json::array();
  for (const LatencyRow& row : latency.rows) {
    Json workers = Json::array();
    for (const measure::Worker& worker : row.workers) {
      workers.push_back({{"uuid", worker.uuid},
                         {"index", worker.gpu < 0 ? Json() : Json(latency.node.gpus[worker.gpu].index)},
                         {"mps", worker.under_mps},
                         {"setup_s", worker.setup_seconds}});
    }
    rows.push_back({{"as", arrangement_name(row.arrangement)},
                    {"count", row.workers.size()},
                    {"launch", timing_json(row.launch)},
                    {"copy", timing_json(row.copy)},
                    {"workers", workers}});
  }
  return dump({{"schema", 1}, {"rows", rows}, {"faults", latency.faults}});
}

std::string bench_text(const measure::Bandwidth& bandwidth) {
  std::vector<Strings> rows{{"NUMA NODE", "GPU", "PLACE", "TO DEVICE", "TO HOST"}};
  for (const Route& route : bandwidth.routes) {
    rows.push_back({route.numa ? std::to_string(*route.numa) : "each its own",
                    route.gpu ? bandwidth.node.gpus[*route.gpu].label() : "all at once",
                    route.gpu ? (route.near ? "near" : "far") : "", sformat("{:.1f}", route.rates.to_device),
                    sformat("{:.1f}", route.rates.to_host)});
  }
  std::string text =
      aligned(rows) + "\nGB/s, in copies of 64 MiB of pinned memory.\n" + worth_of_nearness(bandwidth);
  for (const auto& [gpus, apart, together] : bandwidth.shared_links)
    text += sformat("GPUs {} share a link: {:.1f} GB/s together, against {:.1f} one at a time.\n",
                    bandwidth.node.gpu_labels(gpus), together, apart);
  const bool paired = !bandwidth.routes.empty() && !bandwidth.routes.back().gpu;
  return text + (paired && bandwidth.shared_links.empty() ? "No two GPUs share a link.\n" : "");
}

std::string bench_json(const measure::Bandwidth& bandwidth) {
  Json routes = Json::array();
  for (const Route& route : bandwidth.routes) {
    routes.push_back({{"numa", or_null(route.numa)},
                      {"gpu", route.gpu ? Json(bandwidth.node.gpus[*route.gpu].index) : Json()},
                      {"near", route.gpu ? Json(route.near) : Json()},
                      {"to_device_gb_per_s", or_null(rounded(route.rates.to_device))},
                      {"to_host_gb_per_s", or_null(rounded(route.rates.to_host))}});
  }
  Json links = Json::array();
  for (const auto& [gpus, apart, together] : bandwidth.shared_links) {
    links.push_back({{"gpus", {bandwidth.node.gpus[gpus[0]].index, bandwidth.node.gpus[gpus[1]].index}},
                     {"apart_gb_per_s", or_null(rounded(apart))},
                     {"together_gb_per_s", or_null(rounded(together))}});
  }
  return dump({{"schema", 1}, {"routes", routes}, {"shared_links", links}});
}

std::string bench_text(const std::vector<measure::ShareSurvey>& surveys) {
  Strings parts;
  for (const measure::ShareSurvey& survey : surveys) {
    Strings formats;
    for (const measure::Products& products : survey.results.back().products) {
      if (products.elements > 0) formats.push_back(upper(products.format));
    }
    parts.push_back(
        sformat("{}, {} SMs, driver {}, cuBLAS {}: products in {}\n\n{}\nVerified: {}. `gpuseat run` and "
                "`tune` now go by {}\n",
                printable(survey.gpu.model), survey.gpu.multiprocessors, printable(survey.driver),
                printable(survey.cublas), join(formats, ", "), share_bands(survey.results),
                survey.verified.list(), printable(survey.record)));
  }
  return join(parts, "\n");
}

std::string bench_json(const std::vector<measure::ShareSurvey>& surveys) {
  Json gpus = Json::array();
  for (const measure::ShareSurvey& survey : surveys) {
    Json shares = Json::array();
    for (const ShareResult& result : survey.results) {
      Json products = Json::object();
      for (const auto& [format, elements, wrong] : result.products)
        products[format] = {{"elements", elements}, {"wrong", wrong}};
      shares.push_back({{"share", result.share},
                        {"multiprocessors", result.multiprocessors},
                        {"right", result.is_right()},
                        {"failure", text_or_null(result.failure)},
                        {"products", products}});
    }
    gpus.push_back({{"model", survey.gpu.model},
                    {"multiprocessors", survey.gpu.multiprocessors},
                    {"driver", survey.driver},
                    {"cublas", survey.cublas},
                    {"verified", survey.verified.list()},
                    {"record", survey.record},
                    {"shares", shares}});
  }
  return dump({{"schema", 1}, {"gpus", gpus}});
}

}  // namespace gpuseat::report
