/* Allocation and registration.
 *
 * Peers use memory from ncclMemAlloc in place, registered or not. They never map any other: it
 * could not be freed until they are idle, and a caller frees it as soon as it has deregistered it.
 * NCCL leaves cudaMalloc's memory unmapped by default too. So a registration has nothing to keep.
 */
#include "front.h"

/* A handle is the buffer's address with this bit, so that a kernel which follows it faults. */
constexpr uintptr_t kHandle = (uintptr_t)1 << 63;

ncclResult_t ncclMemAlloc(void **buffer, size_t bytes) {
  NEED(buffer);
  *buffer = nullptr;
  return bytes ? translate(dfccl_alloc(bytes, DFCCL_DEVICE_CURRENT, buffer)) : ncclSuccess;
}

ncclResult_t ncclMemFree(void *buffer) {
  return buffer ? translate(dfccl_free(buffer)) : ncclSuccess;
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, uintptr_t *handle) {
  NEED(handle);
  dfccl_info info;
  TRY(describe(comm, &info));
  *handle = buffer && bytes ? (uintptr_t)buffer | kHandle : 0;
  return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, uintptr_t handle) {
  NEED(comm);
  if (handle && !(handle & kHandle))
    return fail(ncclInvalidArgument, "the handle is not from a registration");
  return ncclSuccess;
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes, uintptr_t *window,
                                    int flags) {
  (void)flags;
  return ncclCommRegister(comm, buffer, bytes, window);
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, uintptr_t window) {
  return ncclCommDeregister(comm, window);
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, uintptr_t window, void **buffer) {
  NEED(comm);
  NEED(buffer);
  if (!(window & kHandle))
    return fail(ncclInvalidArgument, "the window is not from a registration");
  *buffer = (void *)(window & ~kHandle);
  return ncclSuccess;
}
