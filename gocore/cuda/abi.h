// The part of the CUDA driver's binary interface that dfccl uses, under the names of cuda.h.
// Enumerations are declared as int, and handles as integers so that Go may hold any value in them.
#ifndef DFCCL_GOCORE_CUDA_ABI_H_
#define DFCCL_GOCORE_CUDA_ABI_H_

#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef int CUdevice;  // The driver numbers devices by their ordinals.
typedef uint64_t CUdeviceptr;
typedef uint64_t CUmemGenericAllocationHandle;
typedef uintptr_t CUcontext;
typedef uintptr_t CUfunction;
typedef uintptr_t CUgraph;
typedef uintptr_t CUmodule;
typedef uintptr_t CUstream;
typedef uintptr_t CUuserObject;
typedef void (*CUhostFn)(void *);

enum {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_STUB_LIBRARY = 34,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_INVALID_CONTEXT = 201,
  CUDA_ERROR_OPERATING_SYSTEM = 304,
  CUDA_ERROR_ILLEGAL_STATE = 401,
  CUDA_ERROR_NOT_READY = 600,
  CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901,

  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  CU_DEVICE_ATTRIBUTE_MPS_ENABLED = 133,

  CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED = 3,

  CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
  CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,

  CU_STREAM_NON_BLOCKING = 1,
  CU_STREAM_CAPTURE_MODE_RELAXED = 2,
  CU_STREAM_CAPTURE_STATUS_NONE = 0,
  CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
  CU_STREAM_CAPTURE_STATUS_INVALIDATED = 2,
  CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1,
  CU_GRAPH_USER_OBJECT_MOVE = 1,

  CU_MEMHOSTREGISTER_PORTABLE = 1,
  CU_MEMHOSTREGISTER_DEVICEMAP = 2,
  CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3,
  CU_MEM_ALLOCATION_TYPE_PINNED = 1,
  CU_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1,
  CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1,
  CU_MEM_LOCATION_TYPE_DEVICE = 1,

  CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,

  CU_MEMORYTYPE_HOST = 1,
  CU_MEMORYTYPE_DEVICE = 2,
  CU_POINTER_ATTRIBUTE_CONTEXT = 1,
  CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
  CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
  CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
  CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
};

typedef struct {
  unsigned char bytes[16];
} CUuuid;

typedef struct {
  char reserved[64];
} CUipcMemHandle;

typedef struct {
  int id;
  union {
    uint64_t pad[8];
    int programmaticStreamSerializationAllowed;
  } value;
} CUlaunchAttribute;

typedef struct {
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  unsigned sharedMemBytes;
  CUstream hStream;
  CUlaunchAttribute *attrs;
  unsigned numAttrs;
} CUlaunchConfig;

typedef struct {
  int type;
  int id;
} CUmemLocation;

typedef struct {
  int type;
  int requestedHandleTypes;
  CUmemLocation location;
  void *win32HandleMetaData;
  unsigned char allocFlags[8];
} CUmemAllocationProp;

typedef struct {
  CUmemLocation location;
  int flags;
} CUmemAccessDesc;

// Exported symbols with their parameters; each returns a CUresult. A symbol's signature never
// changes, which is why these carry their version suffixes. Every driver from 12.0 has them all.
#define DRIVER_FUNCTIONS(X)                                                                     \
  X(cuInit, unsigned)                                                                           \
  X(cuDriverGetVersion, int *)                                                                  \
  X(cuGetErrorName, CUresult, const char **)                                                    \
  X(cuGetErrorString, CUresult, const char **)                                                  \
  X(cuDeviceGetCount, int *)                                                                    \
  X(cuDeviceGetName, char *, int, CUdevice)                                                     \
  X(cuDeviceGetUuid_v2, CUuuid *, CUdevice)                                                     \
  X(cuDeviceGetPCIBusId, char *, int, CUdevice)                                                 \
  X(cuDeviceGetAttribute, int *, int, CUdevice)                                                 \
  X(cuDeviceCanAccessPeer, int *, CUdevice, CUdevice)                                           \
  X(cuDeviceGetP2PAttribute, int *, int, CUdevice, CUdevice)                                    \
  X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice)                                            \
  X(cuCtxGetCurrent, CUcontext *)                                                               \
  X(cuCtxGetDevice, CUdevice *)                                                                 \
  X(cuCtxPushCurrent_v2, CUcontext)                                                             \
  X(cuCtxPopCurrent_v2, CUcontext *)                                                            \
  X(cuCtxSynchronize, void)                                                                     \
  X(cuCtxGetStreamPriorityRange, int *, int *)                                                  \
  X(cuModuleLoadData, CUmodule *, const void *)                                                 \
  X(cuModuleGetFunction, CUfunction *, CUmodule, const char *)                                  \
  X(cuFuncGetAttribute, int *, int, CUfunction)                                                 \
  X(cuLaunchKernelEx, const CUlaunchConfig *, CUfunction, void **, void **)                     \
  X(cuStreamCreateWithPriority, CUstream *, unsigned, int)                                      \
  X(cuStreamSynchronize, CUstream)                                                              \
  X(cuStreamGetId, CUstream, unsigned long long *)                                              \
  X(cuStreamQuery, CUstream)                                                                    \
  X(cuStreamWaitValue64_v2, CUstream, CUdeviceptr, uint64_t, unsigned)                          \
  X(cuMemAlloc_v2, CUdeviceptr *, size_t)                                                       \
  X(cuMemFree_v2, CUdeviceptr)                                                                  \
  X(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, CUstream)                              \
  X(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream)                          \
  X(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream)                                \
  X(cuMemHostRegister_v2, void *, size_t, unsigned)                                             \
  X(cuMemHostGetDevicePointer_v2, CUdeviceptr *, void *, unsigned)                              \
  X(cuMemHostUnregister, void *)                                                                \
  X(cuPointerGetAttributes, unsigned, int *, void **, CUdeviceptr)                              \
  X(cuMemGetAllocationGranularity, size_t *, const CUmemAllocationProp *, int)                  \
  X(cuMemCreate, CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *, uint64_t) \
  X(cuMemRelease, CUmemGenericAllocationHandle)                                                 \
  X(cuMemExportToShareableHandle, void *, CUmemGenericAllocationHandle, int, uint64_t)          \
  X(cuMemImportFromShareableHandle, CUmemGenericAllocationHandle *, void *, int)                \
  X(cuMemAddressReserve, CUdeviceptr *, size_t, size_t, CUdeviceptr, uint64_t)                  \
  X(cuMemAddressFree, CUdeviceptr, size_t)                                                      \
  X(cuMemMap, CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, uint64_t)              \
  X(cuMemUnmap, CUdeviceptr, size_t)                                                            \
  X(cuMemSetAccess, CUdeviceptr, size_t, const CUmemAccessDesc *, size_t)                       \
  X(cuIpcGetMemHandle, CUipcMemHandle *, CUdeviceptr)                                           \
  X(cuIpcOpenMemHandle_v2, CUdeviceptr *, CUipcMemHandle, unsigned)                             \
  X(cuIpcCloseMemHandle, CUdeviceptr)                                                           \
  X(cuThreadExchangeStreamCaptureMode, int *)                                                   \
  X(cuStreamGetCaptureInfo_v2, CUstream, int *, uint64_t *, CUgraph *, const void **, size_t *) \
  X(cuUserObjectCreate, CUuserObject *, void *, CUhostFn, unsigned, unsigned)                   \
  X(cuUserObjectRelease, CUuserObject, unsigned)                                                \
  X(cuGraphRetainUserObject, CUgraph, CUuserObject, unsigned, unsigned)

// From 12.4.
#define OPTIONAL_DRIVER_FUNCTIONS(X) X(cuFuncLoad, CUfunction)

#endif  // DFCCL_GOCORE_CUDA_ABI_H_
