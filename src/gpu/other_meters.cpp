#include "gpu/telemetry.h"
#include "os/files.h"

namespace gpuseat::gpu {
namespace {

class AmdMeter : public Meter {
 public:
  explicit AmdMeter(std::string directory) : directory_(std::move(directory)) {}

  Reading read() override {
    Reading reading;
    Values& values = reading.values;
    values[kUtilisation] = number("gpu_busy_percent");
    values[kBandwidth] = number("mem_busy_percent");
    values[kMemoryUsed] = number("mem_info_vram_used", os::kMebibyte);
    values[kMemoryTotal] = number("mem_info_vram_total", os::kMebibyte);
    for (const std::string& sensor : os::list_directory(directory_ + "/hwmon")) {
      // A card has one of the two.
      for (const char* name : {"power1_input", "power1_average"}) {
        if (const auto watts = number(sformat("hwmon/{}/{}", sensor, name), 1e6)) values[kPower] = watts;
      }
      values[kPowerLimit] = number(sformat("hwmon/{}/power1_cap", sensor), 1e6);
    }
    reading.problem = values[kUtilisation]
                          ? "only plain utilisation, and no processes: AMD's driver files offer no more"
                          : "AMD's driver gives no figures for this GPU";
    return reading;
  }

 private:
  [[nodiscard]] std::optional<double> number(std::string_view file, double unit = 1) const {
    const auto value = to_double(trim(os::read_file(sformat("{}/{}", directory_, file)).value_or("")));
    return value ? std::optional(*value / unit) : std::nullopt;
  }

  std::string directory_;
};

class BlindMeter : public Meter {
 public:
  explicit BlindMeter(std::string problem) : problem_(std::move(problem)) {}

  Reading read() override { return {.problem = problem_}; }

 private:
  std::string problem_;
};

}  // namespace

std::unique_ptr<Meter> amd_meter(std::string directory) {
  return std::make_unique<AmdMeter>(std::move(directory));
}

std::unique_ptr<Meter> blind_meter(std::string problem) {
  return std::make_unique<BlindMeter>(std::move(problem));
}

}  // namespace gpuseat::gpu
