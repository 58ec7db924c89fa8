#include "scope.h"

DeviceInfo dfcu_device(CUdevice device) {
  DeviceInfo info = {0};
  Scope scope = {0};
  CALL(&scope, cuDeviceGetName, info.name, sizeof info.name - 1, device);
  CALL(&scope, cuDeviceGetUuid_v2, &info.uuid, device);
  CALL(&scope, cuDeviceGetPCIBusId, info.bus, sizeof info.bus - 1, device);
  CALL(&scope, cuDeviceGetAttribute, &info.major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
       device);
  CALL(&scope, cuDeviceGetAttribute, &info.minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
       device);
  CALL(&scope, cuDeviceGetAttribute, &info.sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  // Older drivers do not know this attribute.
  if (dfcu_driver.cuDeviceGetAttribute(&info.mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device)) {
    info.mps = 0;
  }
  info.result = scope.result;
  return info;
}

bool dfcu_can_access_peer(CUdevice a, CUdevice b) {
  int can = 0;
  return dfcu_driver.cuDeviceCanAccessPeer(&can, a, b) == CUDA_SUCCESS && can;
}

bool dfcu_linked(CUdevice a, CUdevice b) {
  int atomics = 0, attribute = CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED;
  return dfcu_driver.cuDeviceGetP2PAttribute(&atomics, attribute, a, b) == CUDA_SUCCESS && atomics;
}

CurrentInfo dfcu_current(void) {
  CurrentInfo info = {0};
  Scope scope = {0};
  CALL(&scope, cuCtxGetCurrent, &info.context);
  if (!info.context || !CALL(&scope, cuCtxGetDevice, &info.device)) return (CurrentInfo){0};
  return info;
}

void dfcu_bind(CUcontext context) { enter(context); }

Result dfcu_primary(CUdevice device) {
  Scope scope = {.capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED};
  CUcontext context = 0;
  scope.relaxed =
      dfcu_driver.cuThreadExchangeStreamCaptureMode(&scope.capture_mode) == CUDA_SUCCESS;
  CALL(&scope, cuDevicePrimaryCtxRetain, &context, device);
  return leave(&scope, context);
}
