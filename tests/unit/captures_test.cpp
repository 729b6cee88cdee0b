// Replays what ranks saw under real launchers, if GPUSEAT_TEST_CAPTURES names a directory of captures.
// A capture has a block for each rank: "## host=H aff=CPUS widened=CPUS dev=y-y- parent=NAME/PID", then its
// variables.
#include <gmock/gmock.h>

#include "os/files.h"
#include "support/scene.h"

namespace gpuseat::test {
namespace {

/// The GPUs of each rank, in order of host and local rank, by the start of the capture's name.
const std::vector<std::pair<std::string, std::string>>& right_gpus() {
  static const std::vector<std::pair<std::string, std::string>> table = {
      {"ompi4-n3", "0,1 2 3"},
      {"ompi4-taskset1", "0,1,2,3"},
      {"ompi5-taskset1", "0,1,2,3"},
      {"pbs-batch", "0,1,2,3"},
      {"pbs-cg-ngpus2-pbsdsh", "2 3"},
      {"pbs-cg-ngpus2", "2,3"},
      {"pbs-cg-nogpu", "none"},
      {"pbs-pbsdsh", "0,1 0,1 2 3"},
      {"sbatch-gpt-mpich", "0 1 0 1"},
      {"sbatch-gpt-ompi4", "0 1 0 0"},
      {"sbatch-mpich-different-gpus", "0,1 2,3"},
      {"sbatch-ompi4-different-gpus", "0,1 2,3"},
      {"sbatch-srun-substep", "0,1 2,3 0,1,2,3"},
      {"sbatch-", "0,1 2,3 0,1 2,3"},
      {"slurm-cg-gpu-bind-map", "3 1"},
      {"slurm-cg-gpus-per-task", "0 1"},
      {"slurm-cg-nogpu", "none"},
      {"slurm-cg-sbatch-gres", "0 1 0 1"},
      {"slurm-cg-sbatch-mpich", "0 0 0 0"},
      {"slurm-cg-sbatch-ompi", "0 1 0 0"},
      {"slurm-cg-second-job", "2,3"},
      {"slurm-second-job", "2,3"},
      {"slurm-cyclic", "0 1 2 3 0,1,2,3"},
      {"slurm-uneven", "0 1 2 3 0,1,2,3"},
      {"slurm-full-node-bind-none", "0 0 1 1 2 2 3 3"},
      {"slurm-gpu-bind-map", "3 2 1 0"},
      {"slurm-gpus-per-task", "0 1 2 3"},
      {"slurm-gres4", "0,1 2 3 0,1,2,3"},
      {"slurm-pmix", "0,1 2 3 0,1,2,3"},
      {"slurm-pmi2", "0,1,2,3 0,1,2,3"},
      {"slurm-batch", "0,1,2,3"},
      {"slurm-nogpu", "0,1,2,3"},
      {"slurm-salloc", "0,1,2,3"},
      {"", "0,1 2,3"},
  };
  return table;
}

struct CapturedRank {
  Environment facts;
  Environment env;
};

std::vector<CapturedRank> read_capture(const std::string& path) {
  std::vector<CapturedRank> ranks;
  for (const std::string& line : split(os::read_file(path).value(), '\n')) {
    const auto equals = line.find('=');
    if (line.starts_with("## ")) {
      ranks.push_back({variables(line), {}});
    } else if (!ranks.empty() && equals != std::string::npos) {
      ranks.back().env.set(line.substr(0, equals), line.substr(equals + 1));
    }
  }
  return ranks;
}

std::string gpus_in(const std::string& name, std::vector<CapturedRank> ranks) {
  std::vector<std::tuple<std::string, int, std::string>> seats;
  const int slots = name == "pbs-pbsdsh.txt" ? 3 : 2;
  for (int turn = 0; turn < length(ranks); ++turn) {
    auto& [facts, env] = ranks[turn];
    Scene scene{.node = make_node({1, 1, 2, 1, {0, 0, 0, 0}}),
                .affinity = facts.get("aff"),
                .cpuset = facts.get("widened"),
                .devices = facts.get("dev"),
                .host = facts.get("host"),
                .ancestors = {{{}, split(facts.get("parent"), '/').front(), {}, {}}},
                .files = {{"/var/spool/pbs/aux/" + env.get("PBS_JOBID"),
                           join(Strings(slots, facts.get("host")), "\n")}}};
    if (facts.get("parent").starts_with("pbs_mom")) scene.flags = sformat("local-rank={}", turn % slots);
    const Plan plan = scene.plan_in(env);
    const Seat& seat = plan.seats[plan.allocation.own_rank.value()];
    EXPECT_TRUE(!seat.cpus.empty() && cpus(scene.cpuset).includes(seat.cpus)) << name;
    seats.emplace_back(scene.host, *plan.allocation.own_rank,
                       seat.gpus.empty() ? "none" : plan.node.gpu_labels(seat.gpus));
  }
  std::sort(seats.begin(), seats.end());
  Strings gpus;
  for (const auto& seat : seats) gpus.push_back(std::get<2>(seat));
  return join(gpus, " ");
}

TEST(Captures, EveryRankGetsTheRightGpus) {
  const std::string directory = Environment::current().get("GPUSEAT_TEST_CAPTURES");
  if (directory.empty()) GTEST_SKIP() << "GPUSEAT_TEST_CAPTURES is not set";
  int replayed = 0;
  for (const std::string& name : os::list_directory(directory)) {
    const std::vector<CapturedRank> ranks = read_capture(sformat("{}/{}", directory, name));
    if (ranks.empty()) continue;
    const auto row = std::find_if(right_gpus().begin(), right_gpus().end(),
                                  [&](const auto& entry) { return name.starts_with(entry.first); });
    EXPECT_EQ(gpus_in(name, ranks), row->second) << name;
    ++replayed;
  }
  EXPECT_GT(replayed, 0);
}

}  // namespace
}  // namespace gpuseat::test
