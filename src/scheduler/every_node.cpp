#include "scheduler/every_node.h"

#include <csignal>

#include "os/files.h"

namespace gpuseat::scheduler {

EveryNode::EveryNode(const Strings& arguments, const Environment& env, Reach reach) {
  for (os::Helper& call :
       backend(find_job(env).scheduler).on_every_node(look_around(env), reach == Reach::kGpus)) {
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
  return std::ranges::any_of(calls_, [](const os::Background& call) { return call.status() > 0; });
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
