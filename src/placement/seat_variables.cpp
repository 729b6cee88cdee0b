#include "placement/seat_variables.h"

#include "driver/variables.h"
#include "placement/seat_mask.h"
#include "programs/variables.h"

namespace gpuseat::placement {
namespace {

using programs::When;

/// Under srun no variable of MVAPICH's is there before MPI_Init, so its module or its directory must tell.
bool uses_mvapich(const Plan& plan, const Environment& env) {
  if (env.has("MV2_COMM_WORLD_LOCAL_RANK") || env.has("MVP_COMM_WORLD_LOCAL_RANK")) return true;
  const auto names_it = [&](const char* list) { return contains(lower(env.get(list)), "mvapich"); };
  return plan.allocation.own_rank &&
         (names_it("LOADEDMODULES") || names_it("LD_LIBRARY_PATH") || names_it("PATH"));
}

class SeatVariables {
 public:
  SeatVariables(const Plan& plan, int rank, const Environment& env, EnvironmentChanges& changes)
      : plan_(plan), rank_(rank), seat_(plan.seats[rank]), env_(env), changes_(changes) {}

  void add() {
    // What an outer seat set was for that seat.
    for (const std::string& entry : words(env_.get(kDefaultsVariable))) {
      const std::string name = entry.substr(0, entry.find(':'));
      if (entry != mark(name, env_.get(name))) continue;
      outer_.push_back(name);
      changes_.emplace(name, std::nullopt);
    }
    for (const programs::Variable& row : programs::variables()) {
      if (!applies(row.when) ||
          std::ranges::any_of(words(row.unless), [&](auto& name) { return users(name); }))
        continue;
      set_default(std::string(row.name), row.value);
    }
    for (const std::string& name : plan_.options.kept_variables) {
      changes_.erase(name);
      defaults_.erase(name);
    }
    for (const AddedVariable& added : plan_.options.added_variables) {
      if (!added.overrides) {
        set_default(added.name, added.value);
      } else if (const auto value = filled(added.value)) {
        changes_[added.name] = value;
        defaults_.erase(added.name);
      }
    }
    Strings marks;
    for (const auto& [name, value] : defaults_) marks.push_back(mark(name, value));
    if (!marks.empty()) changes_[kDefaultsVariable] = join(marks, " ");
    if (marks.empty() && env_.has(kDefaultsVariable)) changes_[kDefaultsVariable] = std::nullopt;
  }

 private:
  static std::string mark(const std::string& name, const std::string& value) {
    return sformat("{}:{}", name, digest(value).substr(12));
  }

  [[nodiscard]] bool users(const std::string& name) const { return env_.has(name) && !holds(outer_, name); }

  void set_default(const std::string& name, std::string_view text) {
    const auto value = users(name) ? std::nullopt : filled(text);
    if (value) changes_[name] = defaults_[name] = *value;
  }

  [[nodiscard]] bool shares_gpu() const {
    const GpuAllocation& gpus = plan_.allocation.gpus;
    if (seat_.gpus.empty()) return false;
    if (seat_.daemon >= 0 || plan_.options.part || env_.has(driver::kMemoryVariable)) return true;
    if (gpus.handed_of) return plan_.allocation.ranks * length(gpus.gpus) > *gpus.handed_of;
    const auto beside = [&](const Seat& other) {
      return &other != &seat_ && std::ranges::find_first_of(other.gpus, seat_.gpus) != other.gpus.end();
    };
    return std::ranges::any_of(plan_.seats, beside);
  }

  [[nodiscard]] bool applies(When when) const {
    switch (when) {
      case When::kSeveralRanks:
        return plan_.seats.size() > 1;
      case When::kSharedGpu:
        return shares_gpu();
      case When::kSeesOthers:
        return plan_.visible == Visibility::kAll && visible_gpus(plan_, seat_).size() > seat_.gpus.size();
      case When::kMvapich:
        return !plan_.allocation.cores.keep && uses_mvapich(plan_, env_);
      case When::kNicAsked:
        return plan_.options.point_ucx && seat_.nic >= 0 &&
               plan_.node.nics[seat_.nic].name.starts_with("mlx");
      default:
        return false;
    }
  }

  [[nodiscard]] std::string value_of(std::string_view placeholder) const {
    if (placeholder == "rank") return std::to_string(rank_);
    if (placeholder == "ranks") return std::to_string(plan_.seats.size());
    if (placeholder == "cpus") return seat_.cpu_list();
    if (placeholder == "cores") return seat_.cores == 0 ? "" : std::to_string(seat_.cores);
    if (placeholder == "numa") return seat_.numa.list();
    if (placeholder == "gpus") return gpus_;
    if (placeholder == "gpu") return gpus_.substr(0, gpus_.find(','));
    if (placeholder == "uuids") return uuids_;
    if (placeholder == "devices") {
      const Ints visible = visible_gpus(plan_, seat_);
      Ints places;
      for (const int gpu : seat_.gpus) places.push_back(position(visible, gpu));
      return join(places, ",");
    }
    if (seat_.nic < 0) return "";
    const Nic& nic = plan_.node.nics[seat_.nic];
    if (placeholder == "nic-port") return std::to_string(std::max(nic.port, 1));
    return placeholder == "nic" ? nic.name : nic.name.substr(nic.name.find_last_not_of("0123456789") + 1);
  }

  [[nodiscard]] std::optional<std::string> filled(std::string_view text) const {
    return programs::fill_in(text, [&](std::string_view name) { return value_of(name); });
  }

  const Plan& plan_;
  int rank_;
  const Seat& seat_;
  const Environment& env_;
  EnvironmentChanges& changes_;
  std::string gpus_ = changes_["GPUSEAT_SEAT_GPUS"].value_or("");
  std::string uuids_ = changes_["GPUSEAT_SEAT_UUIDS"].value_or("");
  Strings outer_;
  std::map<std::string, std::string> defaults_;
};

}  // namespace

void add_variables(const Plan& plan, int rank, const Environment& env, EnvironmentChanges& changes) {
  SeatVariables(plan, rank, env, changes).add();
}

std::string reason_for(const Plan& plan, const std::string& name) {
  for (const AddedVariable& added : plan.options.added_variables) {
    if (added.name == name) return "from " + added.origin;
  }
  for (const programs::Variable& row : programs::variables()) {
    if (row.name == name) return std::string(row.why);
  }
  return "the seat around this one had set it";
}

}  // namespace gpuseat::placement
