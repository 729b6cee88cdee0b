// The calls that take and give back GPU memory. Managed memory is left alone, since it need not be on the
// card.
#include <algorithm>

#include "driver/functions.h"
#include "driver/holdings.h"
#include "driver/part.h"
#include "driver/report.h"

namespace gpuseat::driver {
namespace {

using Size = std::size_t;

// The first members of CUDA_ARRAY_DESCRIPTOR, CUDA_ARRAY3D_DESCRIPTOR and CUmemAllocationProp.
struct Plane {
  Size width, height;
  unsigned format, channels;
};
struct Volume {
  Size width, height, depth;
  unsigned format, channels, flags;
};
struct Properties {
  int type, handle_types, location;
};

Handle current_context() {
  Handle context = 0;
  call(Function::cuCtxGetCurrent, &context);
  return context;
}

/// `holding` lacks only the handle, which the driver writes to `result`.
template <typename... Arguments>
int allocate(Holding holding, Function function, Handle* result, Arguments... arguments) {
  return request(false, holding.bytes, [&] {
    if (!claim(holding.bytes)) return kOutOfMemory;
    const int status = call(function, result, arguments...);
    if (status != 0 || result == nullptr) {
      unclaim(holding.bytes);
      return status;
    }
    holding.handle = *result;
    remember(holding);
    return status;
  });
}

template <typename... Arguments>
int give_back(HoldingKind kind, Function function, Handle handle, Arguments... arguments) {
  forget(kind, handle);
  return call(function, handle, arguments...);
}

Holding in_context(HoldingKind kind, Size bytes) { return {kind, 0, bytes, current_context()}; }
Holding in_pool(Size bytes) { return {HoldingKind::kPointer, 0, bytes}; }

/// Packed and compressed formats count as a byte for each element.
Size array_bytes(const Volume& array) {
  constexpr unsigned kSparseOrDeferred = 0xc0;  // these get their memory from cuMemCreate
  if ((array.flags & kSparseOrDeferred) != 0) return 0;
  const auto is = [&](std::initializer_list<unsigned> formats) {
    return std::ranges::count(formats, array.format) > 0;
  };
  const Size each = is({0x01, 0x08}) ? 1 : is({0x02, 0x09, 0x10}) ? 2 : is({0x03, 0x0a, 0x20}) ? 4 : 0;
  return array.width * std::max<Size>(array.height, 1) * std::max<Size>(array.depth, 1) *
         std::max<Size>(each * array.channels, 1);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
GPUSEAT_EXPORT int cuDeviceTotalMem_v2(Size* total, int device) {
  const int status = call(Function::cuDeviceTotalMem_v2, total, device);
  if (status == 0 && total != nullptr) *total = std::min(*total, part_size().value_or(*total));
  return status;
}

GPUSEAT_EXPORT int cuMemGetInfo_v2(Size* free, Size* total) {
  const int status = call(Function::cuMemGetInfo_v2, free, total);
  if (status == 0 && free != nullptr) *free = std::min(*free, claimable_bytes());
  if (status == 0 && total != nullptr) *total = std::min(*total, part_size().value_or(*total));
  return status;
}

GPUSEAT_EXPORT int cuMemAlloc_v2(Handle* address, Size bytes) {
  return allocate(in_context(HoldingKind::kPointer, bytes), Function::cuMemAlloc_v2, address, bytes);
}

GPUSEAT_EXPORT int cuMemAllocPitch_v2(Handle* address, Size* pitch, Size width, Size height,
                                      unsigned element) {
  constexpr Size kUsualPitch = 512;
  const Size bytes = (width + kUsualPitch - 1) / kUsualPitch * kUsualPitch * height;
  return allocate(in_context(HoldingKind::kPointer, bytes), Function::cuMemAllocPitch_v2, address, pitch,
                  width, height, element);
}

GPUSEAT_EXPORT int cuMemAllocAsync(Handle* address, Size bytes, void* stream) {
  return allocate(in_pool(bytes), Function::cuMemAllocAsync, address, bytes, stream);
}

GPUSEAT_EXPORT int cuMemAllocAsync_ptsz(Handle* address, Size bytes, void* stream) {
  return allocate(in_pool(bytes), Function::cuMemAllocAsync_ptsz, address, bytes, stream);
}

GPUSEAT_EXPORT int cuMemAllocFromPoolAsync(Handle* address, Size bytes, void* pool, void* stream) {
  return allocate(in_pool(bytes), Function::cuMemAllocFromPoolAsync, address, bytes, pool, stream);
}

GPUSEAT_EXPORT int cuMemAllocFromPoolAsync_ptsz(Handle* address, Size bytes, void* pool, void* stream) {
  return allocate(in_pool(bytes), Function::cuMemAllocFromPoolAsync_ptsz, address, bytes, pool, stream);
}

GPUSEAT_EXPORT int cuMemFree_v2(Handle address) {
  return give_back(HoldingKind::kPointer, Function::cuMemFree_v2, address);
}

GPUSEAT_EXPORT int cuMemFreeAsync(Handle address, void* stream) {
  return give_back(HoldingKind::kPointer, Function::cuMemFreeAsync, address, stream);
}

GPUSEAT_EXPORT int cuMemFreeAsync_ptsz(Handle address, void* stream) {
  return give_back(HoldingKind::kPointer, Function::cuMemFreeAsync_ptsz, address, stream);
}

GPUSEAT_EXPORT int cuArrayCreate_v2(Handle* array, const Plane* shape) {
  const Size bytes =
      shape == nullptr ? 0 : array_bytes({shape->width, shape->height, 1, shape->format, shape->channels, 0});
  return allocate(in_context(HoldingKind::kArray, bytes), Function::cuArrayCreate_v2, array, shape);
}

GPUSEAT_EXPORT int cuArray3DCreate_v2(Handle* array, const Volume* shape) {
  const Size bytes = shape == nullptr ? 0 : array_bytes(*shape);
  return allocate(in_context(HoldingKind::kArray, bytes), Function::cuArray3DCreate_v2, array, shape);
}

GPUSEAT_EXPORT int cuMipmappedArrayCreate(Handle* array, const Volume* shape, unsigned levels) {
  // The smaller levels of a picture add up to a third of the first.
  const Size bytes = shape == nullptr ? 0 : array_bytes(*shape) / 3 * (levels > 1 ? 4 : 3);
  return allocate(in_context(HoldingKind::kArray, bytes), Function::cuMipmappedArrayCreate, array, shape,
                  levels);
}

GPUSEAT_EXPORT int cuArrayDestroy(Handle array) {
  return give_back(HoldingKind::kArray, Function::cuArrayDestroy, array);
}

GPUSEAT_EXPORT int cuMipmappedArrayDestroy(Handle array) {
  return give_back(HoldingKind::kArray, Function::cuMipmappedArrayDestroy, array);
}

GPUSEAT_EXPORT int cuMemCreate(Handle* physical, Size bytes, const Properties* properties,
                               std::uint64_t flags) {
  constexpr int kOnDevice = 1;
  if (properties == nullptr || properties->location != kOnDevice)
    return call(Function::cuMemCreate, physical, bytes, properties, flags);
  return allocate({HoldingKind::kPhysical, 0, bytes}, Function::cuMemCreate, physical, bytes, properties,
                  flags);
}

GPUSEAT_EXPORT int cuMemRetainAllocationHandle(Handle* physical, void* address) {
  const int status = call(Function::cuMemRetainAllocationHandle, physical, address);
  if (status == 0) retain_physical(*physical);
  return status;
}

GPUSEAT_EXPORT int cuMemRelease(Handle physical) {
  return give_back(HoldingKind::kPhysical, Function::cuMemRelease, physical);
}

GPUSEAT_EXPORT int cuMemMap(Handle address, Size bytes, Size offset, Handle physical, std::uint64_t flags) {
  const int status = call(Function::cuMemMap, address, bytes, offset, physical, flags);
  if (status == 0) remember_mapping(address, bytes, physical);
  return status;
}

GPUSEAT_EXPORT int cuMemUnmap(Handle address, Size bytes) {
  forget_mappings(address, bytes);
  return call(Function::cuMemUnmap, address, bytes);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace gpuseat::driver
