#include <array>

#include "cli/command.h"
#include "cli/messages.h"
#include "report/bench_views.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

constexpr OptionSpec kJson{"json", "", "print JSON", OptionSpec::kFlagOnly};
constexpr OptionSpec kProbes{"probe-dir", "DIR", "the CUDA probes, if not those of this installation",
                             OptionSpec::kNotInFiles};
constexpr OptionSpec kTime{"time", "SECONDS", "for each measurement (default 0.3)", OptionSpec::kFlagOnly};
constexpr std::array kLatencyOptions{
    OptionSpec{"same-device", "", "show what it costs to choose the device in the main thread alone",
               OptionSpec::kFlagOnly},
    kTime, kJson, kProbes};
constexpr std::array kBandwidthOptions{kTime, kJson, kProbes};
constexpr std::array kSharesOptions{kJson, kProbes};
constexpr std::string_view kSeatingWithRanks =
    "ranks gpus exclude-gpus cpus mps-timeout topology runtime-dir config site";
constexpr std::string_view kBenchSeating = kSeatingWithRanks.substr(kSeatingWithRanks.find(' '));
constexpr int kMostWorkers = 256;
constexpr double kLongestSeconds = 10;

measure::BenchOptions request_of(const Invocation& call) {
  measure::BenchOptions request{config::read_options(call.settings), call.env,
                                call.settings.text("probe-dir")};
  request.say = [](std::string_view kind, const std::string& text) { say(kind, text); };
  if (const config::Setting* time = call.settings.find("time")) {
    request.seconds = time->as_interval();
    if (request.seconds > kLongestSeconds) throw time->refuse("is too long", "give up to 10 seconds");
  }
  return request;
}

void show(const Invocation& call, const auto& result) {
  print(call.settings.is_on("json") ? report::bench_json(result) : report::bench_text(result));
}

int latency(const Invocation& call) {
  const measure::Latency result = measure::measure_latency(
      request_of(call), call.settings.integer("ranks", 1, kMostWorkers), call.settings.is_on("same-device"));
  show(call, result);
  for (const std::string& fault : result.faults) say("error", fault + "; see `gpuseat doctor`");
  return result.faults.empty() ? 0 : 1;
}

int bandwidth(const Invocation& call) {
  show(call, measure::measure_bandwidth(request_of(call)));
  return 0;
}

int shares(const Invocation& call) {
  show(call, measure::verify_shares(request_of(call)));
  return 0;
}

constexpr auto kBenchCommands = std::to_array<Command>({
    {"bench latency", "Time launches and copies from threads and processes, with and without MPS",
     "gpuseat bench latency [-n N] [OPTIONS]", kLatencyOptions, false, latency, false, kSeatingWithRanks},
    {"bench bandwidth", "Time copies between each NUMA node and each GPU",
     "gpuseat bench bandwidth [OPTIONS]", kBandwidthOptions, false, bandwidth, false, kBenchSeating},
    {"bench shares", "Find and record the MPS shares that give right results",
     "gpuseat bench shares [OPTIONS]", kSharesOptions, false, shares, false, kBenchSeating},
});

}  // namespace

std::span<const Command> bench_commands() { return kBenchCommands; }

}  // namespace gpuseat::cli
