// The heap is one sparse file, in which a page's offset is its address. An importer holds a lock
// on its range, which lasts as long as its mapping.
#include "heap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <string>

#include "context.h"
#include "stream.h"

namespace emulator {
namespace {

struct Handle {
  Range range;
  int pid, fd, device;
};

int heap() {
  static const int fd = [] {
    const int made = memfd_create("emulated-heap", MFD_CLOEXEC);
    if (ftruncate(made, off_t{1} << 47) != 0) fatal("cannot make the heap");
    return made;
  }();
  return fd;
}

Range pages_of(Range range) { return {range.start / kPage * kPage, round_up(range.size, kPage)}; }

flock lock_on(Range pages, short type) {
  return {type, SEEK_SET, static_cast<off_t>(pages.start), static_cast<off_t>(pages.size), 0};
}

bool map(CUdeviceptr at, Range pages, int fd) {
  return mmap(bytes_at(at), pages.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
              pages.start) != MAP_FAILED;
}

}  // namespace

bool back_with_heap(Range pages) { return map(pages.start, pages, heap()); }

void return_to_heap(Range pages) {
  flock lock = lock_on(pages, F_WRLCK);
  if (fcntl(heap(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK) {
    fatal("the memory at %#" PRIx64 " was freed while another process maps it", pages.start);
  }
  fallocate(heap(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, pages.start, pages.size);
}

}  // namespace emulator

using namespace emulator;

extern "C" {

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr address) {
  TRY(need_context());
  auto region = region_at(address);
  if (!region || region->kind != Kind::kDevice) return CUDA_ERROR_INVALID_VALUE;
  const Handle handle{*region, getpid(), heap(), settings().devices[region->device]};
  static_assert(sizeof handle <= sizeof *out);
  std::memcpy(out, &handle, sizeof handle);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle given, unsigned) {
  TRY(unsafe_call());
  Handle handle;
  std::memcpy(&handle, &given, sizeof handle);
  if (handle.pid == getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  if (!settings().peer_access) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  const auto &visible = settings().devices;
  CUdevice device = std::find(visible.begin(), visible.end(), handle.device) - visible.begin();
  TRY(check_device(device));

  const std::string path =
      "/proc/" + std::to_string(handle.pid) + "/fd/" + std::to_string(handle.fd);
  const int fd = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (fd < 0) return CUDA_ERROR_INVALID_VALUE;
  const Range pages = pages_of(handle.range);
  flock lock = lock_on(pages, F_RDLCK);
  const CUdeviceptr at = reserve_guarded(pages.size, kPage);
  const bool mapped = at && fcntl(fd, F_OFD_SETLK, &lock) == 0 && map(at, pages, fd);
  close(fd);
  if (!mapped) return CUDA_ERROR_OPERATING_SYSTEM;
  const Range range{at + handle.range.start % kPage, handle.range.size};
  add_region({range, Kind::kImport, device, range});
  *address = range.start;
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  TRY(unsafe_call());
  auto region = region_at(address);
  if (!region || region->kind != Kind::kImport || region->start != address) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  drain();
  remove_region(address);
  release_guarded(pages_of(*region).start, pages_of(*region).size);
  return CUDA_SUCCESS;
}

}  // extern "C"
