#include "scope.h"

Result dfcu_alloc(CUcontext context, size_t size) {
  Scope scope = enter_relaxed(context);
  CUdeviceptr address = 0;
  CALL(&scope, cuMemAlloc_v2, &address, size);
  return leave(&scope, address);
}

Result dfcu_free(CUcontext context, CUdeviceptr address) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuMemFree_v2, address);
  return leave(&scope, 0);
}

Result dfcu_zero(CUcontext context, CUdeviceptr address, size_t size, CUstream stream) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuMemsetD8Async, address, 0, size, stream);
  return leave(&scope, 0);
}

Result dfcu_upload(CUcontext context, CUdeviceptr to, const void *from, size_t size,
                   CUstream stream) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuMemcpyHtoDAsync_v2, to, from, size, stream);
  CALL(&scope, cuStreamSynchronize, stream);
  return leave(&scope, 0);
}

Result dfcu_download(CUcontext context, void *to, CUdeviceptr from, size_t size, CUstream stream) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuMemcpyDtoHAsync_v2, to, from, size, stream);
  CALL(&scope, cuStreamSynchronize, stream);
  return leave(&scope, 0);
}

Result dfcu_pin(CUcontext context, void *memory, size_t size) {
  Scope scope = enter_relaxed(context);
  CUdeviceptr address = 0;
  unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  if (CALL(&scope, cuMemHostRegister_v2, memory, size, flags) &&
      !CALL(&scope, cuMemHostGetDevicePointer_v2, &address, memory, 0)) {
    UNDO(&scope, cuMemHostUnregister, memory);
  }
  return leave(&scope, address);
}

Result dfcu_unpin(CUcontext context, void *memory) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuMemHostUnregister, memory);
  return leave(&scope, 0);
}

// The range attributes give a virtual memory buffer's whole reservation, where
// cuMemGetAddressRange would give only the one mapping under its first byte.
PointerInfo dfcu_locate(CUdeviceptr address) {
  PointerInfo info = {0};  // The driver may write a boolean as one byte.
  int attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                      CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_BUFFER_ID,
                      CU_POINTER_ATTRIBUTE_CONTEXT};
  void *values[] = {&info.memory_type, &info.managed, &info.ordinal, &info.start,
                    &info.size,        &info.id,      &info.context};
  unsigned count = sizeof attributes / sizeof *attributes;
  if (!address || dfcu_driver.cuPointerGetAttributes(count, attributes, values, address)) {
    return (PointerInfo){0};
  }
  // Registered host memory can have two addresses, and the range may be that of the other.
  if (address - info.start >= info.size) info.start = info.size = 0;
  return info;
}

PointerPair dfcu_inspect(CUcontext context, CUdeviceptr a, CUdeviceptr b) {
  Scope scope = enter(context);
  PointerPair pair = {0};
  if (scope.result.code == CUDA_SUCCESS) {
    pair.a = dfcu_locate(a);
    pair.b = a == b ? pair.a : dfcu_locate(b);
  }
  leave(&scope, 0);
  return pair;
}
