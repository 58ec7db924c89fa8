#include "scope.h"

Result dfcu_export(CUcontext context, CUdeviceptr start, CUipcMemHandle *handle) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuIpcGetMemHandle, handle, start);
  return leave(&scope, 0);
}

Result dfcu_import(CUcontext context, const CUipcMemHandle *handle) {
  Scope scope = enter_relaxed(context);
  CUdeviceptr address = 0;
  CALL(&scope, cuIpcOpenMemHandle_v2, &address, *handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  return leave(&scope, address);
}

Result dfcu_close_import(CUcontext context, CUdeviceptr address) {
  Scope scope = enter_relaxed(context);
  CALL(&scope, cuIpcCloseMemHandle, address);
  return leave(&scope, 0);
}
