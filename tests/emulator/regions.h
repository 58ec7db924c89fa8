// The address ranges that the driver knows. All of them are ordinary memory of the process.
#ifndef DFCCL_TESTS_EMULATOR_REGIONS_H_
#define DFCCL_TESTS_EMULATOR_REGIONS_H_

#include <optional>

#include "api.h"

namespace emulator {

constexpr size_t kPage = 4096;
constexpr size_t kDeviceMemory = size_t{16} << 30;
constexpr unsigned char kJunk = 0xa5;

enum class Kind {
  kDevice,
  kManaged,
  kHost,
  kRegistered,
  kMapping,  // Virtual memory.
  kImport,
  kUnlaunched  // A graph's allocation, until the graph runs and makes it kDevice.
};

struct Range {
  CUdeviceptr start;
  size_t size;
};

struct Region : Range {
  Kind kind;
  CUdevice device;
  Range enclosing;  // The reservation of a mapping, and otherwise the region itself.
  uint64_t id = 0;  // add_region sets it.
};

// Fails if it overlaps another.
bool add_region(const Region &region);
void remove_region(CUdeviceptr start);
void set_kind(CUdeviceptr start, Kind kind);
std::optional<Region> region_at(CUdeviceptr address);

// Whether the range lies in one region, or in mappings with no gap between them.
bool is_mapped(CUdeviceptr start, size_t size);

// What this process's regions leave of a device.
size_t free_memory(CUdevice device);

// Inaccessible, with an equally inaccessible page on each side. Returns 0 on failure.
CUdeviceptr reserve_guarded(size_t size, size_t alignment);
void release_guarded(CUdeviceptr start, size_t size);

inline char *bytes_at(CUdeviceptr address) { return reinterpret_cast<char *>(address); }
inline CUdeviceptr address_of(const void *memory) { return reinterpret_cast<CUdeviceptr>(memory); }
inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

}  // namespace emulator

#endif  // DFCCL_TESTS_EMULATOR_REGIONS_H_
