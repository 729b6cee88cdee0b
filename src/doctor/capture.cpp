#include "doctor/capture.h"

#include "programs/variables.h"
#include "scheduler/backend.h"
#include "topology/discovery.h"

namespace gpuseat::doctor {
namespace {

Strings captured_variables() {
  Strings names{"NVIDIA_VISIBLE_DEVICES"};
  for (const programs::Variable& variable : programs::variables()) names.emplace_back(variable.name);
  for (const scheduler::Scheduler known : scheduler::kSchedulers)
    append(names, words(scheduler::backend(known).facts().variables));
  // What --env adds may be a secret.
  for (const config::OptionSpec& option : config::seat_options())
    if (option.name != "env") names.push_back(config::variable_name(option.name));
  // Not a launcher's id for the launch, which can serve as a key.
  for (const catalog::Launcher& launcher : catalog::launchers()) {
    for (const std::string_view list :
         {launcher.sign, launcher.local_size, launcher.bound_signs, launcher.world}) {
      for (const std::string& name : words(list)) intern(names, name);
    }
  }
  return names;
}

}  // namespace

std::string capture(const Facts& facts, const Findings& findings, const std::string& version) {
  const launch::Situation& here = facts.here;
  topology::Notes notes{
      {"gpuseat", version},
      {"gpuseat.driver", sformat("{}, CUDA {}", here.node.driver_version, here.node.cuda_version)},
      {"gpuseat.affinity", here.around.affinity.value_or(IdSet()).list()},
      {"gpuseat.cpuset", here.around.cpuset.value_or(IdSet()).list()}};
  for (const Gpu& gpu : here.node.gpus) {
    notes.emplace_back(
        "gpuseat.gpu",
        sformat("{} {} {} {}, {} SMs, {}{}", gpu.label(), gpu.at.pci, gpu.uuid, gpu.model,
                gpu.multiprocessors,
                std::array{"shared", "exclusive", "prohibited"}.at(static_cast<std::size_t>(gpu.mode)),
                gpu.usable ? "" : ", not offered"));
  }
  for (const Finding& finding : findings) notes.emplace_back("gpuseat.finding", finding.id);
  for (const std::string& name : captured_variables()) {
    if (const auto value = here.around.env.find(name))
      notes.emplace_back("gpuseat.variable", name + "=" + *value);
  }
  return topology::describe_as_xml({here.options.topology}, notes);
}

}  // namespace gpuseat::doctor
