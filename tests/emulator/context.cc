#include "context.h"

#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace emulator {
namespace {

constexpr CUcontext kFirstContext = 0xc0de00;

std::atomic<bool> initialised;
thread_local std::vector<CUcontext> context_stack;

int setting(const char *name, int fallback, int least) {
  const char *text = getenv(name);
  if (!text || !*text) return fallback;
  char *end;
  long value = strtol(text, &end, 10);
  if (*end || value < least || value > 255) fatal("%s must be from %d to 255", name, least);
  return value;
}

std::vector<int> visible_devices(int count) {
  std::vector<int> devices;
  if (const char *text = getenv("CUDA_VISIBLE_DEVICES")) {
    std::istringstream list(text);
    for (int id; list >> id && id >= 0 && id < count; list.ignore()) devices.push_back(id);
  } else {
    for (int id = 0; id < count; id++) devices.push_back(id);
  }
  return devices;
}

CUresult check_initialised() { return initialised ? 0 : CUDA_ERROR_NOT_INITIALIZED; }

CUresult check_context(CUcontext context) {
  TRY(check_initialised());
  return context - kFirstContext < settings().devices.size() ? 0 : CUDA_ERROR_INVALID_CONTEXT;
}

}  // namespace

const Settings &settings() {
  static const Settings *parsed = new Settings{
      visible_devices(setting("CUDA_EMULATOR_DEVICES", 1, 0)),
      setting("CUDA_EMULATOR_RESIDENT_BLOCKS", 4, 1),
      setting("CUDA_EMULATOR_PEER_ACCESS", 1, 0) != 0,
      setting("CUDA_EMULATOR_MPS", 1, 0) != 0,
      setting("CUDA_DEVICE_MAX_CONNECTIONS", 8, 0) == 1,
  };
  return *parsed;
}

CUresult check_device(CUdevice device) {
  TRY(check_initialised());
  return static_cast<size_t>(device) < settings().devices.size() ? 0 : CUDA_ERROR_INVALID_DEVICE;
}

CUresult need_context() { return check_context(context_stack.empty() ? 0 : context_stack.back()); }

CUdevice current_device() { return context_stack.back() - kFirstContext; }

void fatal(const char *format, ...) {
  char text[256];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  dprintf(STDERR_FILENO, "CUDA emulator: %s\n", text);
  _exit(70);  // Not abort(), whose signal Go would try to handle on a fiber's stack.
}

}  // namespace emulator

using namespace emulator;

extern "C" {

CUresult cuInit(unsigned) {
  if (settings().devices.empty()) return CUDA_ERROR_NO_DEVICE;
  initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = 12090;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
#define NAME(error) \
  case error:       \
    *name = #error; \
    return CUDA_SUCCESS
  switch (code) {
    NAME(CUDA_SUCCESS);
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_NOT_INITIALIZED);
    NAME(CUDA_ERROR_NO_DEVICE);
    NAME(CUDA_ERROR_INVALID_DEVICE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    NAME(CUDA_ERROR_OPERATING_SYSTEM);
    NAME(CUDA_ERROR_INVALID_HANDLE);
    NAME(CUDA_ERROR_ILLEGAL_STATE);
    NAME(CUDA_ERROR_NOT_READY);
    NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    NAME(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
#undef NAME
  *name = nullptr;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult, const char **text) {
  *text = "emulated";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  TRY(check_initialised());
  *count = settings().devices.size();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return check_device(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, size, "emulated GPU");
  return check_device(device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  TRY(check_device(device));
  *uuid = {"emulated GPU"};
  uuid->bytes[15] = settings().devices[device];
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
  TRY(check_device(device));
  snprintf(id, size, "0000:%02X:00.0", settings().devices[device] + 1);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
  TRY(check_device(device));
  const int known[][2] = {{CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 8},
                          {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                          {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                          {CU_DEVICE_ATTRIBUTE_MPS_ENABLED, settings().mps}};
  for (auto &[key, answer] : known) {
    if (key != attribute) continue;
    *value = answer;
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  TRY(check_device(device));
  *can = device != peer && settings().peer_access;
  return check_device(peer);
}

CUresult cuDeviceGetP2PAttribute(int *value, int, CUdevice device, CUdevice peer) {
  return cuDeviceCanAccessPeer(value, device, peer);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = kFirstContext + device;
  return check_device(device);
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = context_stack.empty() ? 0 : context_stack.back();
  return check_initialised();
}

CUresult cuCtxGetDevice(CUdevice *device) {
  TRY(need_context());
  *device = current_device();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  TRY(check_context(context));
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  TRY(need_context());
  if (context) *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  TRY(context ? check_context(context) : check_initialised());
  if (!context_stack.empty()) context_stack.pop_back();
  if (context) context_stack.push_back(context);
  return CUDA_SUCCESS;
}

}  // extern "C"
