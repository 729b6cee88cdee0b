#pragma once

#include <csignal>

/// The variables that give the library its jobs. It reads them when the program starts CUDA.
namespace gpuseat::driver {

/// auto, yield or block.
inline constexpr const char* kSyncVariable = "GPUSEAT_SEAT_SYNC";
/// The page's System V id and its token, with a colon between.
inline constexpr const char* kPageVariable = "GPUSEAT_SEAT_PAGE";
/// Likewise for the GatePage.
inline constexpr const char* kGateVariable = "GPUSEAT_SEAT_GATE";
/// The node's number and the UUID of each GPU in the mask, as in 2=GPU-a,3=GPU-b.
inline constexpr const char* kNumbersVariable = "GPUSEAT_SEAT_NUMBERS";
inline constexpr const char* kMaskVariable = "CUDA_VISIBLE_DEVICES";
/// A part's MiB, the MiB of each of its processes, and a number that tells it from others, with colons
/// between.
inline constexpr const char* kMemoryVariable = "GPUSEAT_SEAT_MEMORY";
/// The pid of the program's reaper and the number of its warning signal, with a colon between. The reaper
/// fills it in where it is set.
inline constexpr const char* kReaperVariable = "GPUSEAT_SEAT_REAPER";
/// Queued to the reaper, with the signal that is to end the sender. It does no harm to any other process.
inline constexpr int kStopRequest = SIGURG;

/// Lies beside the link by which the library is loaded.
inline constexpr const char* kAccountFile = "memory";
/// The name by which the library needs NVIDIA's, since it bears NVIDIA's own.
inline constexpr const char* kRealDriver = "libgpuseat-nvidia.so";

}  // namespace gpuseat::driver
