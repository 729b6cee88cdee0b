#pragma once

/// The variables that give the library its jobs. It reads them when the program starts CUDA.
namespace gpuseat::driver {

/// auto, yield or block.
inline constexpr const char* kSyncVariable = "GPUSEAT_SEAT_SYNC";
/// The page's System V id and its token, with a colon between.
inline constexpr const char* kPageVariable = "GPUSEAT_SEAT_PAGE";

/// The name by which the library needs NVIDIA's, since it bears NVIDIA's own.
inline constexpr const char* kRealDriver = "libgpuseat-nvidia.so";

}  // namespace gpuseat::driver
