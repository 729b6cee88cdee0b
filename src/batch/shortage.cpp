#include "batch/shortage.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace gpuseat::batch {
namespace {

struct Phrase {
  enum Meaning {
    kMemory,
    kSomeMemory,  ///< the GPU's only in a line that names the GPU
    kSkippedWork,
    kContexts,
  };

  std::string_view text;  ///< in lower case
  Meaning meaning = kMemory;
};

constexpr auto kPhrases = std::to_array<Phrase>({
    {"ran out of memory, skipping batch", Phrase::kSkippedWork},  // Boltz
    {"not enough gpu memory", Phrase::kSkippedWork},              // ColabFold
    {"out of memory", Phrase::kSomeMemory},
    {"out_of_memory", Phrase::kSomeMemory},
    {"outofmemory", Phrase::kSomeMemory},
    {"failed to allocate", Phrase::kSomeMemory},  // Kokkos
    {"insufficient memory", Phrase::kSomeMemory},
    {"not enough memory", Phrase::kSomeMemory},
    {"oom when allocating", Phrase::kSomeMemory},  // TensorFlow
    {"cudaerrormemoryallocation"},
    {"hiperrormemoryallocation"},
    {"cudamalloc failed"},
    {"_status_alloc_failed"},  // cuBLAS, cuDNN and cuSOLVER
    {"cufft_alloc_failed"},
    {"resource_exhausted: out of memory"},  // JAX
    {"resource exhausted: out of memory"},
    {"less than desired gpu memory utilization"},  // vLLM
    {"no available memory for the cache blocks"},
    {"cuda_error_mps_max_", Phrase::kContexts},
    {"cudaerrormpsmax", Phrase::kContexts},
    {"required to create mps client", Phrase::kContexts},
    {"no compatible cuda device",
     Phrase::kContexts},  // all that OpenMM says of a context that it did not get
});

constexpr auto kGpuWords =
    std::to_array<std::string_view>({"cuda", "gpu", "hip ", "hiperror", "hipmalloc", "rocm", "xpu", "device",
                                     "accelerator", "vram", "torch.outofmemory"});
constexpr auto kHostWords =
    std::to_array<std::string_view>({"mallochost", "hostalloc", "hostregister", "host memory", "host_memory",
                                     "hostspace", "pinned", "cpuallocator", "allocator cpu", "device:cpu",
                                     "java.lang", "oom-kill", "oom_kill", "killed process", "srun: error"});

}  // namespace

Complaint complaint_in(std::string_view output) {
  const std::string text = lower(trim(output));
  Complaint complaint;
  for (const auto& [phrase, meaning] : kPhrases) {
    for (std::size_t at = 0; (at = text.find(phrase, at)) != std::string::npos;) {
      const std::size_t start = text.find_last_of("\r\n", at) + 1;
      at = std::min(text.find_first_of("\r\n", at), text.size());
      const auto is_in_line = [&](std::string_view word) {
        return contains(std::string_view(text).substr(start, at - start), word);
      };
      if (std::ranges::any_of(kHostWords, is_in_line) ||
          (meaning == Phrase::kSomeMemory && std::ranges::none_of(kGpuWords, is_in_line)))
        continue;
      if (complaint.shortage == Shortage::kNone)
        complaint.shortage = meaning == Phrase::kContexts ? Shortage::kContexts : Shortage::kMemory;
      complaint.gave_up = complaint.gave_up || meaning == Phrase::kSkippedWork || at == text.size();
    }
  }
  return complaint;
}

}  // namespace gpuseat::batch
