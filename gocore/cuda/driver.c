#include <dlfcn.h>
#include <stdio.h>

#include "scope.h"

Driver dfcu_driver;

Library dfcu_open(void) {
  Library library = {0};
  void *handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    snprintf(library.reason, sizeof library.reason, "%s", dlerror());
    return library;
  }
  library.found = true;
#define FIND(name, ...) dfcu_driver.name = dlsym(handle, #name);
#define REQUIRE(name, ...) \
  if (!dfcu_driver.name && !library.missing) library.missing = #name;
  DRIVER_FUNCTIONS(FIND)
  OPTIONAL_DRIVER_FUNCTIONS(FIND)
  DRIVER_FUNCTIONS(REQUIRE)
  if (dfcu_driver.cuDriverGetVersion) dfcu_driver.cuDriverGetVersion(&library.version);
  return library;
}

Result dfcu_init(void) {
  Scope scope = {0};
  int count = 0;
  CALL(&scope, cuInit, 0);
  CALL(&scope, cuDeviceGetCount, &count);
  if (count == 0) record(&scope, "cuDeviceGetCount", CUDA_ERROR_NO_DEVICE);
  return leave(&scope, count);
}

ErrorInfo dfcu_describe(CUresult code) {
  ErrorInfo info = {0};
  if (dfcu_driver.cuGetErrorName) dfcu_driver.cuGetErrorName(code, &info.name);
  if (dfcu_driver.cuGetErrorString) dfcu_driver.cuGetErrorString(code, &info.text);
  return info;
}
