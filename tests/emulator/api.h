// The symbols that the emulator exports: those that dfccl calls, and those that tests call in the
// role of an application. A definition that differs from its entry here fails to compile.
#ifndef DFCCL_TESTS_EMULATOR_API_H_
#define DFCCL_TESTS_EMULATOR_API_H_

#include "../../gocore/cuda/abi.h"

using CUgraphExec = uintptr_t;

enum {
  CUDA_ERROR_INVALID_VALUE = 1,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NOT_INITIALIZED = 3,
  CUDA_ERROR_INVALID_DEVICE = 101,
  CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = 217,
  CUDA_ERROR_INVALID_HANDLE = 400,
  CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
  CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713,
  CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
  CUDA_ERROR_STREAM_CAPTURE_IMPLICIT = 906,

  CU_STREAM_CAPTURE_MODE_GLOBAL = 0,
};

#define TEST_FUNCTIONS(X)                                                                   \
  X(cuDeviceGet, CUdevice *, int)                                                           \
  X(cuModuleUnload, CUmodule)                                                               \
  X(cuCtxSetCurrent, CUcontext)                                                             \
  X(cuStreamCreate, CUstream *, unsigned)                                                   \
  X(cuStreamDestroy_v2, CUstream)                                                           \
  X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, CUstream, void **, void **)                                                   \
  X(cuLaunchHostFunc, CUstream, CUhostFn, void *)                                           \
  X(cuMemAllocAsync, CUdeviceptr *, size_t, CUstream)                                       \
  X(cuMemFreeAsync, CUdeviceptr, CUstream)                                                  \
  X(cuMemAllocManaged, CUdeviceptr *, size_t, unsigned)                                     \
  X(cuMemAllocHost_v2, void **, size_t)                                                     \
  X(cuMemFreeHost, void *)                                                                  \
  X(cuMemGetInfo_v2, size_t *, size_t *)                                                    \
  X(cuMemcpyHtoD_v2, CUdeviceptr, const void *, size_t)                                     \
  X(cuMemcpyDtoH_v2, void *, CUdeviceptr, size_t)                                           \
  X(cuMemcpyDtoD_v2, CUdeviceptr, CUdeviceptr, size_t)                                      \
  X(cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                       \
  X(cuStreamBeginCapture_v2, CUstream, int)                                                 \
  X(cuStreamEndCapture, CUstream, CUgraph *)                                                \
  X(cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, uint64_t)                          \
  X(cuGraphLaunch, CUgraphExec, CUstream)                                                   \
  X(cuGraphExecDestroy, CUgraphExec)                                                        \
  X(cuGraphDestroy, CUgraph)

extern "C" {
#define DECLARE(name, ...) __attribute__((visibility("default"))) CUresult name(__VA_ARGS__);
DRIVER_FUNCTIONS(DECLARE)
OPTIONAL_DRIVER_FUNCTIONS(DECLARE)
TEST_FUNCTIONS(DECLARE)
#undef DECLARE
}

#define TRY(call)                                  \
  do {                                             \
    if (CUresult failure = (call)) return failure; \
  } while (false)

#endif  // DFCCL_TESTS_EMULATOR_API_H_
