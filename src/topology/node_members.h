#pragma once

#include "base/archive.h"
#include "topology/node.h"

namespace gpuseat {

// Structured bindings name every member, so a new one that is not listed here does not compile.
void members(auto& archive, Core& core) {
  auto& [cpus, package, numa, cache] = core;
  archive(cpus, package, numa, cache);
}

void members(auto& archive, Attachment& at) {
  auto& [pci, near_cpus, bridges] = at;
  archive(pci, near_cpus, bridges);
}

void members(auto& archive, Gpu& gpu) {
  auto& [index, vendor, at, uuid, model, id, integrated, usable, file, order, major, sms, mode, part, card,
         card_sms, shares] = gpu;
  archive(index, vendor, at, uuid, model, id, integrated, usable, file, order, major, sms, mode, part, card,
          card_sms, shares);
}

void members(auto& archive, Nic& nic) {
  auto& [name, at, port] = nic;
  archive(name, at, port);
}

void members(auto& archive, Warning& warning) {
  auto& [id, cause, remedy] = warning;
  archive(id, cause, remedy);
}

void members(auto& archive, Node& node) {
  auto& [cores, gpus, nics, numa_ids, distances, cuda_version, driver_version, nvml_answered, warnings] =
      node;
  archive(cores, gpus, nics, numa_ids, distances, cuda_version, driver_version, nvml_answered, warnings);
}

}  // namespace gpuseat
