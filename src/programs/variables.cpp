#include "programs/variables.h"

#include <array>

#include "base/pattern.h"
#include "base/word_list.h"

namespace gpuseat::programs {
namespace {

using enum When;

constexpr std::string_view kStacked = "AMD's runtime would apply it on top of the seat's mask";
constexpr std::string_view kBindsAgain = "MVAPICH would bind the rank again, inside MPI_Init";

// clang-format off
constexpr auto kVariables = std::to_array<Variable>({
    {"CUDA_VISIBLE_DEVICES", "the GPUs that CUDA, and so every library on top of it, shows the program"},
    {"CUDA_DEVICE_ORDER", "makes CUDA count GPUs as the mask does, and not the fastest first"},
    {"ROCR_VISIBLE_DEVICES", "the GPUs that AMD's runtime shows the program"},
    {"HIP_VISIBLE_DEVICES", "a second mask of AMD's, and the only one that Ray accepts"},
    {"GPU_DEVICE_ORDINAL", kStacked},
    {"ZE_AFFINITY_MASK", "the GPUs or tiles that Level Zero shows the program"},
    {"ZE_ENABLE_PCI_ID_DEVICE_ORDER", "makes Level Zero count GPUs as the mask does"},
    {"ZE_FLAT_DEVICE_HIERARCHY", "says whether the mask counts tiles (FLAT) or cards (COMPOSITE)"},
    {"CUDA_MPS_PIPE_DIRECTORY", "the MPS daemon that CUDA attaches to"},
    {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "the rank's share of the GPU under MPS"},
    {"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", "the GPU memory that MPS lets the rank take"},
    {"CUDA_DEVICE_MAX_CONNECTIONS", "the work queues that --connections asks for"},
    {"GPUSEAT_SEAT_SYNC", "has gpuseat's library make the program yield its core"},
    {"GPUSEAT_SEAT_NUMBERS", "the numbers that the program is shown in place of these UUIDs"},
    {"GPUSEAT_SEAT_MEMORY", "the part's memory, which gpuseat's library holds it to"},
    {"OMP_NUM_THREADS", "one thread a core, for OpenMP, GROMACS, LAMMPS, Kokkos, PyTorch and BLAS"},
    {"OMP_PLACES", "OMP_PROC_BIND is set, so OpenMP pins its threads to these cores, the near ones first"},
    {"OMP_PROC_BIND", "is yours to set"},
    {"GPUSEAT_SEAT_INDEX", "the rank's number on this node, for scripts"},
    {"GPUSEAT_SEAT_COUNT", "the ranks on this node, for scripts"},
    {"GPUSEAT_SEAT_GPUS", "the seat's GPUs in PCI order, for scripts"},
    {"GPUSEAT_SEAT_UUIDS", "their UUIDs, which NVML and nvidia-smi go by"},
    {"GPUSEAT_SEAT_CPUS", "the seat's CPUs, for scripts and for `gpuseat doctor`"},
    {"GPUSEAT_SEAT_THREADS", "the threads that fit the seat, for a program's own flag"},
    {"GPUSEAT_SEAT_NIC", "the nearest network card, for scripts"},
    {"GPUSEAT_SEAT_DEFAULTS", "tells a gpuseat inside this seat which variables are not yours"},
    {"JAX_LOCAL_DEVICE_IDS", "jax.distributed would open the device that has its local rank's number",
     kSeveralRanks, "{devices}"},
    {"KOKKOS_DEVICE_ID", "Kokkos would open the device that has its local rank's number", kSeesOthers, "0",
     "KOKKOS_MAP_DEVICE_ID_BY KOKKOS_VISIBLE_DEVICES"},
    {"XLA_PYTHON_CLIENT_PREALLOCATE", "JAX would take three quarters of a GPU that others share", kSharedGpu, "false",
     "XLA_PYTHON_CLIENT_MEM_FRACTION XLA_CLIENT_MEM_FRACTION XLA_PYTHON_CLIENT_ALLOCATOR"},
    {"TF_FORCE_GPU_ALLOW_GROWTH", "TensorFlow would take nearly all of a GPU that others share", kSharedGpu, "true"},
    {"MV2_ENABLE_AFFINITY", kBindsAgain, kMvapich, "0"},
    {"MVP_ENABLE_AFFINITY", kBindsAgain, kMvapich, "0"},
    {"UCX_NET_DEVICES", "--nic auto: UCX uses the nearest network card and no other", kNicAsked, "{nic}:{nic-port}"},
});
// clang-format on

}  // namespace

std::span<const Variable> variables() { return kVariables; }

std::optional<std::string> unknown_placeholder(std::string_view text) {
  for (const std::string& name : names_in_braces({std::string(text)})) {
    if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz-") == std::string::npos &&
        !is_listed(kPlaceholders, name))
      return name;
  }
  return std::nullopt;
}

std::optional<std::string> fill_in(std::string_view text,
                                   const std::function<std::string(std::string_view name)>& value_of) {
  std::map<std::string, std::string> values;
  for (const std::string& name : names_in_braces({std::string(text)})) {
    if (is_listed(kPlaceholders, name) && (values[name] = value_of(name)).empty()) return std::nullopt;
  }
  return filled_in(text, values);
}

}  // namespace gpuseat::programs
