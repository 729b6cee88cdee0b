#pragma once

#include <string>

#include "base/environment.h"
#include "driver/numbers.h"

/// Puts gpuseat's library between a program and NVIDIA's driver. A private directory, first on
/// LD_LIBRARY_PATH, has a link to the library under the driver's name, and one to the driver.
namespace gpuseat::gpu {

inline constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";
inline constexpr const char* kInterposerFile = "libexec/gpuseat/libgpuseat-driver.so";

bool has_interposer();
/// Whether CUDA_INJECTION64_PATH names something else than the library.
bool has_foreign_injection(const Environment& env);

/// What makes a program with these variables load the library. Nothing if it would find no driver, or if the
/// links cannot be made.
EnvironmentChanges interpose(const Environment& env, const std::string& runtime_parent);
/// Whether these variables give the library anything to do.
bool has_interposer_job(const Environment& env);
/// The file that a process must load itself for its launches to be counted, if it got these variables only
/// after its start. Empty if there is none.
std::string library_to_load(const Environment& env);
/// Spells the mask in either way, where GPUSEAT_SEAT_NUMBERS says how.
void respell_mask(Environment& env, driver::Spelling wanted);
/// What takes the library and its jobs away again.
EnvironmentChanges without_interposer(const Environment& env);

}  // namespace gpuseat::gpu
