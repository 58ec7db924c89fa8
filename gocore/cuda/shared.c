#include <fcntl.h>
#include <unistd.h>

#include "scope.h"

static CUmemAllocationProp shareable(CUdevice device) {
  return (CUmemAllocationProp){
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, device},
  };
}

Result dfcu_granularity(CUcontext context, CUdevice device) {
  Scope scope = enter_relaxed(context);
  CUmemAllocationProp properties = shareable(device);
  size_t size = 0;
  CALL(&scope, cuMemGetAllocationGranularity, &size, &properties,
       CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  return leave(&scope, size);
}

Result dfcu_create_shared(CUcontext context, CUdevice device, size_t size) {
  Scope scope = enter_relaxed(context);
  CUmemAllocationProp properties = shareable(device);
  CUmemGenericAllocationHandle handle;
  int fd = -1;
  bool exported = false;
  if (CALL(&scope, cuMemCreate, &handle, size, &properties, 0)) {
    exported = CALL(&scope, cuMemExportToShareableHandle, &fd, handle,
                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    if (exported && fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
      record(&scope, "fcntl", CUDA_ERROR_OPERATING_SYSTEM);
    }
    UNDO(&scope, cuMemRelease, handle);
  }
  Result result = leave(&scope, fd);
  if (exported && result.code != CUDA_SUCCESS) close(fd);
  return result;
}

static void unmap(Scope *scope, CUdeviceptr base, size_t mapped, size_t count, size_t each) {
  for (size_t i = 0; i < mapped; i++) UNDO(scope, cuMemUnmap, base + i * each, each);
  UNDO(scope, cuMemAddressFree, base, count * each);
}

Result dfcu_map_shared(CUcontext context, CUdevice device, const int *fds, size_t count,
                       size_t each) {
  Scope scope = enter_relaxed(context);
  CUdeviceptr base = 0;
  if (!CALL(&scope, cuMemAddressReserve, &base, count * each, 0, 0, 0)) return leave(&scope, 0);

  size_t mapped = 0;
  CUmemGenericAllocationHandle handle;
  // On import the descriptor is passed in place of the pointer, not through it.
  while (mapped < count &&
         CALL(&scope, cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)fds[mapped],
              CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)) {
    if (CALL(&scope, cuMemMap, base + mapped * each, each, 0, handle, 0)) mapped++;
    UNDO(&scope, cuMemRelease, handle);  // The mapping holds its own reference.
  }
  CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                            CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  if (!CALL(&scope, cuMemSetAccess, base, count * each, &access, 1)) {
    unmap(&scope, base, mapped, count, each);
  }
  return leave(&scope, base);
}

Result dfcu_unmap_shared(CUcontext context, CUdeviceptr base, size_t count, size_t each) {
  Scope scope = enter_relaxed(context);
  if (scope.result.code == CUDA_SUCCESS) unmap(&scope, base, count, count, each);
  return leave(&scope, 0);
}
