#include "library/cuda.h"

#include <dlfcn.h>
#include <gpuseat/gpuseat.h>

#include <array>

#include "base/text.h"
#include "library/failure.h"

namespace gpuseat::library::cuda {
namespace {

constexpr int kNotInitialised = 3;
constexpr int kNotFound = 500;
constexpr const char* kRemedy = "see `gpuseat doctor`";

/// Never closed: CUDA does not survive being unloaded.
class Driver {
 public:
  explicit Driver(int flags) : handle_(::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | flags)) {}

  [[nodiscard]] bool is_loaded() const { return handle_ != nullptr; }

  template <typename... Args>
  int status_of(const char* name, Args... arguments) const {
    auto* function = is_loaded() ? reinterpret_cast<int (*)(Args...)>(::dlsym(handle_, name)) : nullptr;
    return function == nullptr ? kNotFound : function(arguments...);
  }

  template <typename... Args>
  void call(const char* name, Args... arguments) const {
    const int status = status_of(name, arguments...);
    if (status == 0) return;
    const char* text = nullptr;
    status_of("cuGetErrorString", status, &text);
    throw Error(sformat("{} fails: {}", name, text == nullptr ? sformat("error {}", status) : text), kRemedy,
                GPUSEAT_ERROR_CUDA);
  }

  [[nodiscard]] DeviceInfo describe(int number) const {
    std::array<unsigned char, 16> bytes{};
    std::array<char, 32> address{};
    // The second version tells a MIG instance from its card.
    if (status_of("cuDeviceGetUuid_v2", bytes.data(), number) != 0)
      call("cuDeviceGetUuid", bytes.data(), number);
    call("cuDeviceGetPCIBusId", address.data(), static_cast<int>(address.size() - 1), number);
    DeviceInfo device{number, "GPU", lower(address.data())};
    for (std::size_t i = 0; i < bytes.size(); ++i)
      device.uuid += sformat("{}{:02x}", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", bytes.at(i));
    return device;
  }

 private:
  void* handle_;
};

}  // namespace

bool DeviceInfo::is(const std::string& wanted_uuid, const std::string& wanted_pci) const {
  // An instance's begins with "MIG".
  return wanted_uuid.empty() ? pci == wanted_pci : wanted_uuid.ends_with(uuid.substr(uuid.find('-')));
}

bool has_started() {
  const Driver driver(RTLD_NOLOAD);
  int count = 0;
  return driver.is_loaded() && driver.status_of("cuDeviceGetCount", &count) != kNotInitialised;
}

std::optional<DeviceInfo> current_device() {
  const Driver driver(RTLD_NOLOAD);
  int number = 0;
  if (driver.status_of("cuCtxGetDevice", &number) != 0) return std::nullopt;
  return driver.describe(number);
}

void make_current(const std::string& uuid, const std::string& pci) {
  const Driver driver(0);
  require(driver.is_loaded(), GPUSEAT_ERROR_CUDA, "NVIDIA's driver is not installed (no libcuda.so.1)",
          kRemedy);
  int count = 0;
  driver.call("cuInit", 0U);
  driver.call("cuDeviceGetCount", &count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int number = 0;
    driver.call("cuDeviceGet", &number, ordinal);
    if (!driver.describe(number).is(uuid, pci)) continue;
    void* context = nullptr;
    driver.call("cuDevicePrimaryCtxRetain", &context, number);
    return driver.call("cuCtxSetCurrent", context);
  }
  throw Error(sformat("CUDA does not show the seat's GPU, {}", uuid.empty() ? pci : uuid),
              "leave CUDA_VISIBLE_DEVICES as it was when CUDA started", GPUSEAT_ERROR_CUDA);
}

}  // namespace gpuseat::library::cuda
