#include <stdlib.h>

#include "scope.h"

static bool capturing(Scope *scope, CUstream stream, uint64_t *id, CUgraph *graph) {
  int status = CU_STREAM_CAPTURE_STATUS_NONE;
  CALL(scope, cuStreamGetCaptureInfo_v2, stream, &status, id, graph, NULL, NULL);
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    record(scope, "cuStreamGetCaptureInfo_v2", CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
  return scope->result.code == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

CaptureInfo dfcu_capture(CUcontext context, CUstream stream) {
  Scope scope = enter(context);
  uint64_t id = 0;
  bool active = capturing(&scope, stream, &id, NULL);
  if (!active) CALL(&scope, cuStreamGetId, stream, &id);
  return (CaptureInfo){leave(&scope, id), active};
}

enum { kLive, kEnded, kAbandoned };

// Runs on a driver thread, which may not call CUDA and must not wait for Go.
static void end(void *flag) {
  if (__atomic_exchange_n((uint32_t *)flag, kEnded, __ATOMIC_ACQ_REL) == kAbandoned) free(flag);
}

Result dfcu_attach(CUcontext context, CUstream stream, uint32_t *flag) {
  Scope scope = enter_relaxed(context);
  CUgraph graph = 0;
  CUuserObject object = 0;
  if (!capturing(&scope, stream, NULL, &graph)) {
    record(&scope, "cuStreamGetCaptureInfo_v2", CUDA_ERROR_ILLEGAL_STATE);
  }
  bool created =
      CALL(&scope, cuUserObjectCreate, &object, flag, end, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (created &&
      !CALL(&scope, cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE)) {
    UNDO(&scope, cuUserObjectRelease, object, 1);
  }
  Result result = leave(&scope, 0);
  // The destructor runs at a time of the driver's choosing, so whoever comes second frees the flag.
  if (result.code != CUDA_SUCCESS &&
      (!created || __atomic_exchange_n(flag, kAbandoned, __ATOMIC_ACQ_REL) == kEnded)) {
    free(flag);
  }
  return result;
}
