// A run of driver calls under one context, which remembers its first failure.
#ifndef DFCCL_GOCORE_CUDA_SCOPE_H_
#define DFCCL_GOCORE_CUDA_SCOPE_H_

#include "calls.h"

typedef struct {
#define FIELD(name, ...) CUresult (*name)(__VA_ARGS__);
  DRIVER_FUNCTIONS(FIELD)
  OPTIONAL_DRIVER_FUNCTIONS(FIELD)
#undef FIELD
} Driver;

// Written once, by dfcu_open().
extern Driver dfcu_driver __attribute__((visibility("hidden")));

typedef struct {
  Result result;
  bool pushed;
  bool relaxed;
  int capture_mode;  // The thread's own, while relaxed.
} Scope;

static inline bool record(Scope *scope, const char *call, CUresult code) {
  if (code != CUDA_SUCCESS && scope->result.code == CUDA_SUCCESS) {
    scope->result.code = code;
    scope->result.call = call;
  }
  return code == CUDA_SUCCESS;
}

// Both are true if the call succeeded. CALL is skipped after a failure; UNDO, for clean-up, is not.
#define UNDO(scope, name, ...) record(scope, #name, dfcu_driver.name(__VA_ARGS__))
#define CALL(scope, name, ...) \
  ((scope)->result.code == CUDA_SUCCESS ? UNDO(scope, name, __VA_ARGS__) : false)

static inline Scope enter(CUcontext context) {
  Scope scope = {0};
  if (!context) {  // Go's zero Context, with which the driver may not even be loaded.
    record(&scope, "cuCtxPushCurrent", CUDA_ERROR_INVALID_CONTEXT);
    return scope;
  }
  CUcontext current = 0;
  CALL(&scope, cuCtxGetCurrent, &current);
  if (current != context) scope.pushed = CALL(&scope, cuCtxPushCurrent_v2, context);
  return scope;
}

// For calls that would otherwise fail, and ruin the capture, while any thread captures a graph.
static inline Scope enter_relaxed(CUcontext context) {
  Scope scope = enter(context);
  scope.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  scope.relaxed = CALL(&scope, cuThreadExchangeStreamCaptureMode, &scope.capture_mode);
  return scope;
}

static inline Result leave(Scope *scope, uint64_t value) {
  CUcontext popped;
  if (scope->relaxed) UNDO(scope, cuThreadExchangeStreamCaptureMode, &scope->capture_mode);
  if (scope->pushed) UNDO(scope, cuCtxPopCurrent_v2, &popped);
  scope->result.value = value;
  return scope->result;
}

#endif  // DFCCL_GOCORE_CUDA_SCOPE_H_
