// What Go calls. Results come back by value, so that no call needs memory from Go's heap.
#ifndef DFCCL_GOCORE_CUDA_CALLS_H_
#define DFCCL_GOCORE_CUDA_CALLS_H_

#include "abi.h"

#pragma GCC visibility push(hidden)

typedef struct {
  CUresult code;
  const char *call;  // The first call that failed. Static.
  uint64_t value;    // Meaningful only on success.
} Result;

typedef struct {
  bool found;
  const char *missing;  // The first symbol that the library lacks, or NULL.
  char reason[256];     // Why it was not found.
  int version;
} Library;

typedef struct {
  Result result;
  char name[256];
  char bus[32];
  CUuuid uuid;
  int major, minor, sms, mps;
} DeviceInfo;

typedef struct {
  CUcontext context;
  CUdevice device;
} CurrentInfo;

typedef struct {
  unsigned memory_type;
  unsigned managed;
  int ordinal;
  CUdeviceptr start;
  size_t size;
  uint64_t id;
  CUcontext context;
} PointerInfo;

typedef struct {
  PointerInfo a, b;
} PointerPair;

typedef struct {
  Result result;
  bool active;
} CaptureInfo;

typedef struct {
  const char *name, *text;  // Static, or NULL.
} ErrorInfo;

// driver.c
Library dfcu_open(void);
Result dfcu_init(void);
ErrorInfo dfcu_describe(CUresult code);

// device.c
DeviceInfo dfcu_device(CUdevice device);
bool dfcu_can_access_peer(CUdevice a, CUdevice b);
bool dfcu_linked(CUdevice a, CUdevice b);
CurrentInfo dfcu_current(void);
void dfcu_bind(CUcontext context);
Result dfcu_primary(CUdevice device);

// stream.c
Result dfcu_load(CUcontext context, const void *image);
Result dfcu_function(CUcontext context, CUmodule module, const char *name);
Result dfcu_launch(CUcontext context, CUfunction function, unsigned blocks, unsigned threads,
                   CUstream stream, void *arg, bool overlap);
Result dfcu_new_stream(CUcontext context);
Result dfcu_sync_stream(CUcontext context, CUstream stream);
Result dfcu_stream_id(CUcontext context, CUstream stream);
Result dfcu_query_stream(CUcontext context, CUstream stream);
Result dfcu_wait_value(CUcontext context, CUstream stream, CUdeviceptr word, uint64_t value);
Result dfcu_sync(CUcontext context);

// memory.c
Result dfcu_alloc(CUcontext context, size_t size);
Result dfcu_free(CUcontext context, CUdeviceptr address);
Result dfcu_zero(CUcontext context, CUdeviceptr address, size_t size, CUstream stream);
Result dfcu_upload(CUcontext context, CUdeviceptr to, const void *from, size_t size,
                   CUstream stream);
Result dfcu_download(CUcontext context, void *to, CUdeviceptr from, size_t size, CUstream stream);
Result dfcu_pin(CUcontext context, void *memory, size_t size);
Result dfcu_unpin(CUcontext context, void *memory);
PointerPair dfcu_inspect(CUcontext context, CUdeviceptr a, CUdeviceptr b);

PointerInfo dfcu_locate(CUdeviceptr address);

// shared.c
Result dfcu_granularity(CUcontext context, CUdevice device);
Result dfcu_create_shared(CUcontext context, CUdevice device, size_t size);
Result dfcu_map_shared(CUcontext context, CUdevice device, const int *fds, size_t count,
                       size_t each);
Result dfcu_unmap_shared(CUcontext context, CUdeviceptr base, size_t count, size_t each);

// ipc.c
Result dfcu_export(CUcontext context, CUdeviceptr start, CUipcMemHandle *handle);
Result dfcu_import(CUcontext context, const CUipcMemHandle *handle);
Result dfcu_close_import(CUcontext context, CUdeviceptr address);

// graph.c
CaptureInfo dfcu_capture(CUcontext context, CUstream stream);
// Takes a zeroed flag from malloc. It stays the caller's on success, and is freed on failure.
Result dfcu_attach(CUcontext context, CUstream stream, uint32_t *flag);

#pragma GCC visibility pop

#endif  // DFCCL_GOCORE_CUDA_CALLS_H_
