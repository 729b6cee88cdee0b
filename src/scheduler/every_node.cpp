#include "scheduler/every_node.h"

#include <csignal>

#include "os/files.h"

namespace gpuseat::scheduler {

EveryNode::EveryNode(const Strings& arguments, const Environment& env, Reach reach)
    : scheduler_(&backend(find_job(env).scheduler)) {
  for (os::Helper& call : scheduler_->on_every_node(look_around(env), reach == Reach::kGpus)) {
    call.command.push_back(os::own_executable());
    append(call.command, arguments);
    call.ignored_signals = {SIGUSR1, SIGUSR2};
    calls_.emplace_back(call);
  }
}

bool EveryNode::ended() const {
  return std::all_of(calls_.begin(), calls_.end(),
                     [](const os::Background& call) { return call.status().has_value(); });
}

bool EveryNode::failed() const {
  const auto has_failed = [&](const os::Background& call) {
    return call.status() > 0 || scheduler_->tells_of_failure(call.output());
  };
  return std::any_of(calls_.begin(), calls_.end(), has_failed);
}

std::string EveryNode::output() const {
  std::string all;
  for (const os::Background& call : calls_) all += call.output();
  return all;
}

void EveryNode::terminate() const {
  for (const os::Background& call : calls_) call.terminate();
}

}  // namespace gpuseat::scheduler
