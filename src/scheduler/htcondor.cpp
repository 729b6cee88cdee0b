// gpuseat writes no jobs for HTCondor, and only keeps within those that it finds itself in.
#include "scheduler/backend.h"

namespace gpuseat::scheduler {
namespace {

class HtCondor final : public Backend {
 public:
  [[nodiscard]] Conventions facts() const override {
    return {.name = "htcondor", .variables = "_CONDOR_SLOT _CONDOR_AssignedGPUs OMP_THREAD_LIMIT"};
  }

  [[nodiscard]] Remedies advice() const override { return {"HTCondor"}; }

  /// No variable has the job's number, but each job has a directory of its own.
  [[nodiscard]] std::optional<Job> job_in(const Environment& env) const override {
    const auto scratch = env.find("_CONDOR_SCRATCH_DIR");
    if (!scratch) return std::nullopt;
    return Job{Scheduler::kHtCondor, digest(env.get("_CONDOR_SLOT") + *scratch).substr(8), ""};
  }

  /// HTCondor sets this variable, like OMP_NUM_THREADS, to the slot's cores.
  [[nodiscard]] std::optional<int> cpu_count(const Surroundings& around, bool /*copied*/) const override {
    return around.env.number("OMP_THREAD_LIMIT");
  }

  [[nodiscard]] bool set_the_threads(const Environment& env) const override {
    return env.get("OMP_NUM_THREADS") == env.get("OMP_THREAD_LIMIT");
  }
};

}  // namespace

const Backend& htcondor_backend() {
  static const HtCondor htcondor;
  return htcondor;
}

}  // namespace gpuseat::scheduler
