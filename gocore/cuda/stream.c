#include "scope.h"

Result dfcu_load(CUcontext context, const void *image) {
  Scope scope = enter_relaxed(context);
  CUmodule module = 0;
  CALL(&scope, cuModuleLoadData, &module, image);
  return leave(&scope, module);
}

Result dfcu_function(CUcontext context, CUmodule module, const char *name) {
  Scope scope = enter_relaxed(context);
  CUfunction function = 0;
  int registers;
  CALL(&scope, cuModuleGetFunction, &function, module, name);
  // Before cuFuncLoad existed, asking about a kernel was the way to defeat lazy loading.
  if (dfcu_driver.cuFuncLoad) {
    CALL(&scope, cuFuncLoad, function);
  } else {
    CALL(&scope, cuFuncGetAttribute, &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
  }
  return leave(&scope, function);
}

Result dfcu_launch(CUcontext context, CUfunction function, unsigned blocks, unsigned threads,
                   CUstream stream, void *arg, bool overlap) {
  CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  attribute.value.programmaticStreamSerializationAllowed = 1;
  CUlaunchConfig config = {
      .gridDimX = blocks,
      .gridDimY = 1,
      .gridDimZ = 1,
      .blockDimX = threads,
      .blockDimY = 1,
      .blockDimZ = 1,
      .hStream = stream,
      .attrs = overlap ? &attribute : NULL,
      .numAttrs = overlap,
  };
  Scope scope = enter(context);
  CALL(&scope, cuLaunchKernelEx, &config, function, &arg, NULL);
  return leave(&scope, 0);
}

Result dfcu_new_stream(CUcontext context) {
  Scope scope = enter_relaxed(context);
  int least = 0, greatest = 0;
  CUstream stream = 0;
  CALL(&scope, cuCtxGetStreamPriorityRange, &least, &greatest);
  CALL(&scope, cuStreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, greatest);
  return leave(&scope, stream);
}

Result dfcu_sync_stream(CUcontext context, CUstream stream) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuStreamSynchronize, stream);
  return leave(&scope, 0);
}

Result dfcu_stream_id(CUcontext context, CUstream stream) {
  Scope scope = enter(context);
  unsigned long long id = 0;
  CALL(&scope, cuStreamGetId, stream, &id);
  return leave(&scope, id);
}

Result dfcu_query_stream(CUcontext context, CUstream stream) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuStreamQuery, stream);
  return leave(&scope, 0);
}

Result dfcu_wait_value(CUcontext context, CUstream stream, CUdeviceptr word, uint64_t value) {
  enum { CU_STREAM_WAIT_VALUE_GEQ = 0 };
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuStreamWaitValue64_v2, stream, word, value, CU_STREAM_WAIT_VALUE_GEQ);
  return leave(&scope, 0);
}

Result dfcu_sync(CUcontext context) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuCtxSynchronize, );
  return leave(&scope, 0);
}
