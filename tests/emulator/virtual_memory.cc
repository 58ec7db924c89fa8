// Virtual memory management. An allocation is a memfd, whose name tells an importer where it is.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "context.h"
#include "regions.h"

using namespace emulator;

namespace {

constexpr size_t kGranularity = 2 << 20;

struct Allocation {
  int fd;
  size_t size;
  CUdevice device;
  bool shareable;
};

struct Reservations {
  std::mutex mutex;
  std::map<CUdeviceptr, size_t> sizes;
};

Reservations &reservations = immortal<Reservations>();

Allocation *from_handle(CUmemGenericAllocationHandle handle) {
  return reinterpret_cast<Allocation *>(handle);
}

CUmemGenericAllocationHandle to_handle(const Allocation &allocation) {
  return address_of(new Allocation(allocation));
}

CUresult check_size(size_t size) {
  return size > 0 && size % kGranularity == 0 ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult check_location(CUmemLocation location) {
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) return CUDA_ERROR_INVALID_VALUE;
  return check_device(location.id);
}

bool fill_with_junk(int fd, size_t size) {
  std::string junk(1 << 16, static_cast<char>(kJunk));
  for (size_t done = 0; done < size; done += junk.size()) {
    if (write(fd, junk.data(), junk.size()) != static_cast<ssize_t>(junk.size())) return false;
  }
  return true;
}

std::optional<Range> reservation_around(CUdeviceptr start, size_t size) {
  std::lock_guard lock(reservations.mutex);
  auto after = reservations.sizes.upper_bound(start);
  if (after == reservations.sizes.begin()) return std::nullopt;
  Range range{std::prev(after)->first, std::prev(after)->second};
  if (size > range.size || start - range.start > range.size - size) return std::nullopt;
  return range;
}

// The mappings that tile a range exactly, or none.
std::vector<Region> mappings_in(CUdeviceptr start, size_t size) {
  std::vector<Region> mappings;
  for (CUdeviceptr at = start; at != start + size; at += mappings.back().size) {
    auto region = region_at(at);
    if (!region || region->kind != Kind::kMapping || region->start != at) return {};
    mappings.push_back(*region);
  }
  return mappings;
}

}  // namespace

extern "C" {

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *properties, int) {
  *size = kGranularity;
  return check_location(properties->location);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, uint64_t) {
  TRY(check_size(size));
  TRY(check_location(properties->location));
  if (properties->type != CU_MEM_ALLOCATION_TYPE_PINNED) return CUDA_ERROR_INVALID_VALUE;
  CUdevice device = properties->location.id;
  if (size > free_memory(device)) return CUDA_ERROR_OUT_OF_MEMORY;

  char name[64];
  snprintf(name, sizeof name, "emulated-gpu-%d-pid-%d", settings().devices[device], getpid());
  int fd = memfd_create(name, MFD_CLOEXEC);
  if (fd < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  if (!fill_with_junk(fd, size)) {
    close(fd);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  bool shareable = properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  *handle = to_handle({fd, size, device, shareable});
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  if (!handle) return CUDA_ERROR_INVALID_VALUE;
  close(from_handle(handle)->fd);
  delete from_handle(handle);
  return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *out, CUmemGenericAllocationHandle handle, int type,
                                      uint64_t) {
  if (!handle || !from_handle(handle)->shareable ||
      type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  int fd = dup(from_handle(handle)->fd);  // CUDA does not promise close-on-exec.
  *static_cast<int *>(out) = fd;
  return fd >= 0 ? 0 : CUDA_ERROR_OPERATING_SYSTEM;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *in, int type) {
  int fd = address_of(in), owner, pid;
  char name[128] = {};
  struct stat file;
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || fstat(fd, &file) ||
      readlink(("/proc/self/fd/" + std::to_string(fd)).c_str(), name, sizeof name - 1) < 0 ||
      sscanf(name, "/memfd:emulated-gpu-%d-pid-%d", &owner, &pid) != 2) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (pid != getpid() && !settings().peer_access) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  const auto &visible = settings().devices;
  CUdevice device = std::find(visible.begin(), visible.end(), owner) - visible.begin();
  TRY(check_device(device));  // A GPU that CUDA_VISIBLE_DEVICES hides cannot be a peer.
  int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return CUDA_ERROR_OPERATING_SYSTEM;
  *handle = to_handle({copy, static_cast<size_t>(file.st_size), device, true});
  return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr,
                             uint64_t) {
  TRY(check_size(size));
  *start = reserve_guarded(size, std::max(alignment, kGranularity));
  if (!*start) return CUDA_ERROR_OUT_OF_MEMORY;
  std::lock_guard lock(reservations.mutex);
  reservations.sizes[*start] = size;
  return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size) {
  auto reservation = reservation_around(start, size);
  if (!reservation || reservation->size != size) return CUDA_ERROR_INVALID_VALUE;
  for (size_t offset = 0; offset < size; offset += kGranularity) {
    if (region_at(start + offset)) return CUDA_ERROR_INVALID_VALUE;
  }
  std::lock_guard lock(reservations.mutex);
  reservations.sizes.erase(start);
  release_guarded(start, size);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, uint64_t) {
  const Allocation *allocation = from_handle(handle);
  auto reservation = reservation_around(start, size);
  // CUDA maps only whole allocations.
  if (!allocation || !reservation || start % kGranularity || offset != 0 ||
      size != allocation->size ||
      !add_region({{start, size}, Kind::kMapping, allocation->device, *reservation})) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (mmap(bytes_at(start), size, PROT_NONE, MAP_SHARED | MAP_FIXED, allocation->fd, 0) ==
      MAP_FAILED) {
    remove_region(start);
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc *access,
                        size_t count) {
  auto mappings = mappings_in(start, size);
  if (mappings.empty()) return CUDA_ERROR_INVALID_VALUE;
  static_assert(CU_MEM_ACCESS_FLAGS_PROT_READWRITE == (PROT_READ | PROT_WRITE));
  int protection = PROT_NONE;
  for (size_t i = 0; i < count; i++) {
    TRY(check_location(access[i].location));
    protection |= access[i].flags;
    for (const Region &mapping : mappings) {
      if (mapping.device != access[i].location.id && !settings().peer_access) {
        return CUDA_ERROR_INVALID_DEVICE;
      }
    }
  }
  return mprotect(bytes_at(start), size, protection) ? CUDA_ERROR_OPERATING_SYSTEM : 0;
}

// It waits for nothing, so a kernel that still uses the range crashes.
CUresult cuMemUnmap(CUdeviceptr start, size_t size) {
  auto mappings = mappings_in(start, size);
  if (mappings.empty()) return CUDA_ERROR_INVALID_VALUE;
  void *hole =
      mmap(bytes_at(start), size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  for (const Region &mapping : mappings) remove_region(mapping.start);
  return hole == MAP_FAILED ? CUDA_ERROR_OPERATING_SYSTEM : 0;
}

}  // extern "C"
