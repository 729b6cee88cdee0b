// Finds NVIDIA's functions, and hands out ours in their place.
#include "driver/functions.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "driver/entry_points.h"
#include "driver/stubs.h"
#include "driver/variables.h"

namespace gpuseat::driver {
namespace {

struct FunctionEntry {
  const char* name = nullptr;
  void* real = nullptr;
  void* own = nullptr;  ///< null for one that is only called
};

#define GPUSEAT_ENTRY(name) FunctionEntry{#name},
constinit std::array functions{GPUSEAT_HOOKS(GPUSEAT_ENTRY) GPUSEAT_CALLS(GPUSEAT_ENTRY)};
constinit std::array launches{GPUSEAT_LAUNCHES(GPUSEAT_ENTRY)};
constexpr std::size_t kHooks = std::array{GPUSEAT_HOOKS(GPUSEAT_ENTRY)}.size();
#undef GPUSEAT_ENTRY

#ifdef __x86_64__
constexpr const char* kFirstLibcVersion = "GLIBC_2.2.5";
#else
constexpr const char* kFirstLibcVersion = "GLIBC_2.17";
#endif

/// Programs ask dlsym what the driver can do, so what an older one lacks must be missing here too. The loader
/// passes over a symbol without a value.
void withdraw(void* own) {
  Dl_info found{};
  void* entry = nullptr;
  if (::dladdr1(own, &found, &entry, RTLD_DL_SYMENT) == 0 || entry == nullptr) return;
  auto& value = static_cast<ElfW(Sym)*>(entry)->st_value;
  char* page = reinterpret_cast<char*>(&value) - reinterpret_cast<std::uintptr_t>(&value) % ::getpagesize();
  if (::mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
  value = 0;
  ::mprotect(page, 1, PROT_READ);
}

Work work_of(std::string_view name) {
  const auto begins = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
  };
  if (begins({"cuGraphLaunch"})) return Work::kGraph;
  if (begins({"cuLaunch"})) return begins({"cuLaunchHostFunc"}) ? Work::kOther : Work::kKernel;
  return begins({"cuMemAllocManaged", "cuIpc", "cuMemExportTo", "cuMemImportFrom", "cuMemPoolExport",
                 "cuMemPoolImport", "cuMulticastCreate", "cuImportExternal", "cuGraphicsMap"})
             ? Work::kUnmovable
             : Work::kOther;
}

[[gnu::constructor]] void find_functions() {
  // Profilers and HAMi replace dlsym, and would answer with hooks that lead back here.
  auto* lookup =
      reinterpret_cast<void* (*)(void*, const char*)>(::dlvsym(RTLD_DEFAULT, "dlsym", kFirstLibcVersion));
  Dl_info self{};
  ::dladdr(&functions, &self);
  void* ours = ::dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  void* nvidias = ::dlopen(kRealDriver, RTLD_LAZY | RTLD_NOLOAD);
  for (std::size_t i = 0; i < functions.size(); ++i) {
    FunctionEntry& entry = functions[i];
    entry.real = lookup(nvidias, entry.name);
    entry.own = i < kHooks ? lookup(ours, entry.name) : nullptr;
    if (entry.real == nullptr && entry.own != nullptr) withdraw(entry.own);
  }
  std::size_t stubs = 0;
  const auto aim = [&](const char* name) {
    void* real = lookup(nvidias, name);
    void* own = aim_stub(stubs++, real, work_of(name));
    if (real == nullptr) withdraw(own);
    return FunctionEntry{name, real, own};
  };
  for (FunctionEntry& entry : launches) entry = aim(entry.name);
  static constinit auto others = std::to_array(GPUSEAT_OTHER_ENTRY_POINTS);
  std::ranges::replace(others, ',', '\0');
  for (const char* name = others.begin(); name != others.end(); name += std::string_view(name).size() + 1)
    aim(name);
  attach_gate();
  ::dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread, and the program must not find ours
}

/// The name does not say which version of a function the driver chose, but its address does. So a version
/// that is newer than this library is never taken for one that it knows.
void* in_place_of(void* function, std::string_view name) {
  for (const FunctionEntry& entry : functions) {
    if (entry.real == function && entry.own != nullptr) return entry.own;
  }
  for (const FunctionEntry& entry : launches) {
    if (entry.real == function) return entry.own;
  }
  attach_gate();
  const Work work = work_of(name);
  // The export table and the texts of errors touch no GPU.
  const bool needs_stub = work == Work::kOther       ? watches_use() && !name.starts_with("cuGetE")
                          : work == Work::kUnmovable ? has_gate()
                                                     : true;
  return needs_stub ? spare_stub(function, work) : function;
}

int hand_out(int status, const char* name, void** function) {
  if (status == 0 && *function != nullptr) *function = in_place_of(*function, name);
  return status;
}

}  // namespace

void* real(Function function) { return functions[static_cast<std::size_t>(function)].real; }

// NOLINTBEGIN(readability-identifier-naming)
GPUSEAT_EXPORT int cuGetProcAddress(const char* name, void** function, int version, std::uint64_t flags) {
  return hand_out(call(Function::cuGetProcAddress, name, function, version, flags), name, function);
}

GPUSEAT_EXPORT int cuGetProcAddress_v2(const char* name, void** function, int version, std::uint64_t flags,
                                       void* result) {
  return hand_out(call(Function::cuGetProcAddress_v2, name, function, version, flags, result), name,
                  function);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gpuseat::driver
