// Device, managed and pinned memory.

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "context.h"
#include "heap.h"
#include "regions.h"
#include "stream.h"

using namespace emulator;

namespace {

constexpr size_t kAlignment = 256;

// An allocation ends as near to its guard page as its alignment allows.
CUresult allocate(CUdeviceptr *address, size_t size, Kind kind) {
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (size > free_memory(current_device())) return CUDA_ERROR_OUT_OF_MEMORY;
  size_t whole = round_up(size, kPage);
  CUdeviceptr pages = reserve_guarded(whole, kPage);
  if (!pages) return CUDA_ERROR_OUT_OF_MEMORY;
  if (!back_with_heap({pages, whole})) {
    release_guarded(pages, whole);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  std::memset(bytes_at(pages), kJunk, whole);
  Range range{pages + whole - round_up(size, kAlignment), size};
  if (!add_region({range, kind, current_device(), range})) {
    fatal("host memory at %#" PRIx64 " was unmapped while it was registered", range.start);
  }
  *address = range.start;
  return CUDA_SUCCESS;
}

// The bytes between an allocation and its guard pages must still be junk.
void deallocate(Range range) {
  CUdeviceptr pages = range.start / kPage * kPage;
  size_t whole = round_up(range.size, kPage);
  auto intact = [](CUdeviceptr from, CUdeviceptr to) {
    return std::all_of(bytes_at(from), bytes_at(to), [](unsigned char c) { return c == kJunk; });
  };
  if (!intact(pages, range.start) || !intact(range.start + range.size, pages + whole)) {
    fatal("something wrote outside the %zu bytes at %#" PRIx64, range.size, range.start);
  }
  remove_region(range.start);
  return_to_heap({pages, whole});
  release_guarded(pages, whole);
}

std::optional<Region> allocation_at(CUdeviceptr start, std::initializer_list<Kind> kinds) {
  auto region = region_at(start);
  bool matches =
      region && region->start == start && std::count(kinds.begin(), kinds.end(), region->kind);
  return matches ? region : std::nullopt;
}

CUresult drain_and_free(CUdeviceptr start, std::initializer_list<Kind> kinds) {
  TRY(unsafe_call());
  if (!start) return CUDA_SUCCESS;
  drain();
  auto region = allocation_at(start, kinds);
  if (!region) return CUDA_ERROR_INVALID_VALUE;
  deallocate(*region);
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  TRY(unsafe_call());
  return allocate(address, size, Kind::kDevice);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned) {
  TRY(unsafe_call());
  return allocate(address, size, Kind::kManaged);
}

CUresult cuMemAllocHost_v2(void **memory, size_t size) {
  TRY(unsafe_call());
  CUdeviceptr address;
  TRY(allocate(&address, size, Kind::kHost));
  *memory = bytes_at(address);
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return drain_and_free(address, {Kind::kDevice, Kind::kManaged});
}

CUresult cuMemFreeHost(void *memory) { return drain_and_free(address_of(memory), {Kind::kHost}); }

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
  TRY(need_context());
  if (!is_capturing(stream)) return allocate(address, size, Kind::kDevice);
  TRY(allocate(address, size, Kind::kUnlaunched));
  return submit(stream,
                {kCopies, [start = *address](unsigned) { set_kind(start, Kind::kDevice); }});
}

// A graph needs the same address on every launch, so what it frees is only spoiled.
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  auto region = allocation_at(address, {Kind::kDevice, Kind::kUnlaunched});
  if (!region) return CUDA_ERROR_INVALID_VALUE;
  Range range = *region;
  if (!is_capturing(stream)) return submit(stream, {kCopies, [=](unsigned) { deallocate(range); }});
  return submit(
      stream, {kCopies, [=](unsigned) { std::memset(bytes_at(range.start), kJunk, range.size); }});
}

CUresult cuMemHostRegister_v2(void *memory, size_t size, unsigned) {
  TRY(unsafe_call());
  if (!memory || size == 0) return CUDA_ERROR_INVALID_VALUE;
  Range range{address_of(memory), size};
  bool added = add_region({range, Kind::kRegistered, current_device(), range});
  return added ? 0 : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned) {
  TRY(need_context());
  *address = address_of(memory);
  return region_at(*address) ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostUnregister(void *memory) {
  TRY(unsafe_call());
  if (!allocation_at(address_of(memory), {Kind::kRegistered})) {
    return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  }
  drain();
  remove_region(address_of(memory));
  return CUDA_SUCCESS;
}

}  // extern "C"
