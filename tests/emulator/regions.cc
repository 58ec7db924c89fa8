#include "regions.h"

#include <sys/mman.h>

#include <map>
#include <mutex>

#include "context.h"

namespace emulator {
namespace {

struct Regions {
  std::mutex mutex;
  std::map<CUdeviceptr, Region> by_start;
  uint64_t added = 0;
};

Regions &regions = immortal<Regions>();

Region *overlapping(CUdeviceptr start, size_t size) {
  auto after = regions.by_start.upper_bound(start + size - 1);
  if (after == regions.by_start.begin()) return nullptr;
  Region &region = std::prev(after)->second;
  return region.start + region.size > start ? &region : nullptr;
}

bool on_host(Kind kind) { return kind == Kind::kHost || kind == Kind::kRegistered; }

template <typename T>
void put(void *to, T value) {
  *static_cast<T *>(to) = value;
}

}  // namespace

bool add_region(const Region &region) {
  std::lock_guard lock(regions.mutex);
  if (overlapping(region.start, region.size)) return false;
  (regions.by_start[region.start] = region).id = ++regions.added;
  return true;
}

void remove_region(CUdeviceptr start) {
  std::lock_guard lock(regions.mutex);
  regions.by_start.erase(start);
}

void set_kind(CUdeviceptr start, Kind kind) {
  std::lock_guard lock(regions.mutex);
  if (Region *region = overlapping(start, 1)) region->kind = kind;
}

std::optional<Region> region_at(CUdeviceptr address) {
  std::lock_guard lock(regions.mutex);
  if (Region *region = overlapping(address, 1)) return *region;
  return std::nullopt;
}

bool is_mapped(CUdeviceptr start, size_t size) {
  for (auto region = region_at(start); region; region = region_at(region->start + region->size)) {
    if (region->start + region->size - start >= size) return true;
    if (region->kind != Kind::kMapping) break;
  }
  return false;
}

size_t free_memory(CUdevice device) {
  std::lock_guard lock(regions.mutex);
  size_t used = 0;
  for (const auto &[start, region] : regions.by_start) {
    if (region.device == device && !on_host(region.kind) && region.kind != Kind::kImport)
      used += region.size;
  }
  return kDeviceMemory - std::min(used, kDeviceMemory);
}

CUdeviceptr reserve_guarded(size_t size, size_t alignment) {
  size_t padded = size + alignment + kPage;
  if (padded < size) return 0;
  void *memory = mmap(nullptr, padded, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 0;
  CUdeviceptr base = address_of(memory), start = round_up(base + kPage, alignment);
  CUdeviceptr end = start + size + kPage;
  if (start - kPage > base) munmap(memory, start - kPage - base);
  if (base + padded > end) munmap(bytes_at(end), base + padded - end);
  return start;
}

void release_guarded(CUdeviceptr start, size_t size) {
  munmap(bytes_at(start - kPage), size + 2 * kPage);
}

}  // namespace emulator

using namespace emulator;

extern "C" {

CUresult cuMemGetInfo_v2(size_t *free, size_t *total) {
  TRY(need_context());
  if (free) *free = free_memory(current_device());
  if (total) *total = kDeviceMemory;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                CUdeviceptr address) {
  auto region = region_at(address);
  if (region && region->kind == Kind::kUnlaunched) region.reset();
  for (unsigned i = 0; i < count; i++) {
    switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        put<unsigned>(values[i], !region                 ? 0
                                 : on_host(region->kind) ? CU_MEMORYTYPE_HOST
                                                         : CU_MEMORYTYPE_DEVICE);
        break;
      case CU_POINTER_ATTRIBUTE_CONTEXT: {
        CUcontext context = 0;
        if (region && region->kind != Kind::kMapping)
          TRY(cuDevicePrimaryCtxRetain(&context, region->device));
        put(values[i], context);
        break;
      }
      case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        put<uint64_t>(values[i], region ? region->id : 0);
        break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        put<bool>(values[i], region && region->kind == Kind::kManaged);
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        put<int>(values[i], region ? region->device : -2);
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        put<CUdeviceptr>(values[i], region ? region->enclosing.start : 0);
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        put<size_t>(values[i], region ? region->enclosing.size : 0);
        break;
      default:
        return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}

}  // extern "C"
