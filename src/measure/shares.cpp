#include "measure/shares.h"

#include <deque>

#include "base/error.h"
#include "launch/share_records.h"
#include "measure/probe.h"

namespace gpuseat::measure {
namespace {

constexpr int kFormats = 3;
/// Starting takes longer than checking, so the next probes start meanwhile, and wait their turn.
constexpr std::size_t kStartedAhead = 4;

class Surveyor {
 public:
  Surveyor(const BenchOptions& request, Bench& bench, int gpu)
      : request_(request),
        bench_(bench),
        gpu_(gpu),
        program_(find_probe(request.probe_directory, "gpuseat-products")),
        survey_{bench.node().gpus[gpu], bench.node().driver_version} {}

  ShareSurvey run() {
    seat();
    start(100);
    const ShareResult whole = check(100);
    require_sound(whole);
    for (int share = kLowestShare; share < 100; ++share) {
      for (int next = share + length(waiting_); next < 100 && waiting_.size() < kStartedAhead; ++next)
        start(next);
      ShareResult& result = survey_.results.emplace_back(check(share));
      for (std::size_t i = 0; i < result.products.size(); ++i) {
        if (result.products[i].elements < whole.products[i].elements)
          result.failure = "cuBLAS refuses some products";
      }
      if (share % 20 == 0)
        request_.say("progress", sformat("GPU {}: checked up to share {}", survey_.gpu.label(), share));
    }
    survey_.results.push_back(whole);
    for (const ShareResult& result : survey_.results) {
      if (result.is_right()) survey_.verified.add(result.share);
    }
    survey_.record = launch::save_share_record(survey_.gpu, survey_.driver, survey_.cublas, survey_.verified,
                                               request_.env);
    return survey_;
  }

 private:
  /// Also makes sure that the server is sound.
  void seat() { launch_ = bench_.seat(length(bench_.gpus()), 1, MpsMode::kOn); }

  void start(int share) {
    std::vector<Seat>& seats = launch_.plan.seats;
    const auto seat =
        std::find_if(seats.begin(), seats.end(), [&](const Seat& one) { return one.gpus.front() == gpu_; });
    seat->share = share;
    waiting_.push_back(std::make_unique<Probe>(launch_, seat - seats.begin(), Strings{program_}));
  }

  ShareResult check(int share) {
    ShareResult result{share};
    Probe& probe = *waiting_.front();
    try {
      const Strings ready = probe.answer("ready", 4);
      result.multiprocessors = to_int(ready[2]).value_or(0);
      survey_.cublas = ready[3];
      // Older drivers do not say whether MPS is in use, but a share that has taken effect leaves SMs out.
      if (ready[1] != "1" && share < 100 && result.multiprocessors >= survey_.gpu.multiprocessors)
        result.failure = "the probe did not run under MPS";
      if (gpu_named(launch_.plan.node, {gpu_}, ready[0]) != gpu_)
        result.failure = "the probe ran on " + ready[0];
      probe.order("check");
      for (int format = 0; format < kFormats; ++format) {
        const Strings done = probe.answer("done", 3);
        result.products.push_back({done[0], to_uint64(done[1]).value_or(0), to_uint64(done[2]).value_or(1)});
      }
    } catch (const Error& error) {
      // A fault reaches every client of the server.
      waiting_.clear();
      seat();
      return {share, result.multiprocessors, {}, error.what()};
    }
    probe.dismiss();
    leaving_ = std::move(waiting_.front());
    waiting_.pop_front();
    return result;
  }

  void require_sound(const ShareResult& whole) const {
    if (!whole.failure.empty()) throw Error::relayed(whole.failure);
    const Gpu& gpu = survey_.gpu;
    if (whole.multiprocessors < gpu.multiprocessors) {
      throw Error(sformat("the running MPS daemon leaves its clients {} of the {} SMs", whole.multiprocessors,
                          gpu.multiprocessors),
                  "stop it, or unset CUDA_MPS_PIPE_DIRECTORY");
    }
    if (!whole.is_right())
      throw Error(sformat("matrix products on GPU {} are wrong even with no share", gpu.label()),
                  "tell the administrator");
  }

  const BenchOptions& request_;
  Bench& bench_;
  int gpu_;
  std::string program_;
  ShareSurvey survey_;
  launch::Launch launch_;
  std::deque<std::unique_ptr<Probe>> waiting_;
  std::unique_ptr<Probe> leaving_;
};

}  // namespace

bool ShareResult::is_right() const {
  return failure.empty() && !products.empty() && products.front().elements > 0 &&
         std::all_of(products.begin(), products.end(), [](const Products& one) { return one.wrong == 0; });
}

std::vector<ShareSurvey> verify_shares(const BenchOptions& request) {
  Bench bench(request);
  if (bench.node().driver_version.empty())
    throw Error("the driver does not answer, and a record is for one driver", "see `gpuseat doctor`");
  std::vector<ShareSurvey> surveys;
  for (const int at : bench.gpus()) {
    const Gpu gpu = bench.node().gpus[at];
    const auto alike = [&](const ShareSurvey& done) {
      return done.gpu.model == gpu.model && done.gpu.multiprocessors == gpu.multiprocessors;
    };
    if (std::none_of(surveys.begin(), surveys.end(), alike))
      surveys.push_back(Surveyor(request, bench, at).run());
  }
  return surveys;
}

}  // namespace gpuseat::measure
