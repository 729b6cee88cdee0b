#include "support/scene.h"

#include "launch/launch.h"
#include "placement/seat_environment.h"

namespace gpuseat::test {

Environment variables(std::string_view assignments) {
  return Environment::from_block(join(words(assignments), std::string_view("\0", 1)));
}

Options options(std::string_view assignments) {
  config::Settings settings;
  for (const std::string& word : words(assignments)) {
    const std::string name = word.substr(0, word.find('='));
    settings.offer(name, {{word.substr(name.size() + 1)}, "--" + name});
  }
  return config::read_options(settings);
}

Plan Scene::plan_in(const Environment& environment) const {
  rank::Surroundings around{environment, host};
  around.cpuset = cpuset.empty() ? node.cpus() : cpus(cpuset);
  around.affinity = affinity.empty() ? around.cpuset : cpus(affinity);
  around.ancestor = [&](int depth) { return depth < length(ancestors) ? &ancestors[depth] : nullptr; };
  around.read_file = [&](const std::string& path) {
    return files.contains(path) ? std::optional(files.at(path)) : std::nullopt;
  };
  around.device = [&](const std::string& path) {
    if (devices.empty()) return rank::DeviceAccess::kUnknown;
    return devices.at(path.back() - '0') == 'y' ? rank::DeviceAccess::kOpens : rank::DeviceAccess::kRefuses;
  };
  around.has_terminal = [&] { return terminal; };
  around.ask = [&](const Strings& question, const scheduler::AnswerReader& read) {
    const auto answer =
        std::ranges::find_if(answers, [&](const auto& one) { return holds(question, one.first); });
    return read(answer == answers.end() ? "" : answer->second);
  };
  Options chosen = options(flags);
  chosen.command = command;
  const rank::Job job = rank::find_job(environment);
  const rank::Identity who = rank::identify(around, job, chosen);
  return launch::decide(node, {around, job, who, chosen}, mps, {}, chosen.ranks && who.size == 1);
}

std::string describe_seats(const Plan& plan) {
  Strings seats;
  for (const int rank : plan.allocation.own_rank ? Ints{*plan.allocation.own_rank} : plan.known_ranks()) {
    seats.push_back(plan.node.gpu_labels(plan.seats[rank].gpus) + ":" + plan.seats[rank].cpu_list());
  }
  return join(seats, " ");
}

std::string Scene::seats() const { return describe_seats(plan()); }

Environment Scene::program_environment() const {
  const Plan made = plan();
  Environment result = variables(env);
  result.apply(placement::seat_environment(made, made.allocation.own_rank.value_or(0), result));
  return result;
}

std::string Scene::warnings() const {
  Remarks remarks = plan().remarks;
  return join(texts_of(remarks.all_warnings()), "\n");
}

std::string Scene::error() const {
  try {
    static_cast<void>(plan());
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace gpuseat::test
