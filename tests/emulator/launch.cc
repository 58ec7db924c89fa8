// Modules, and the launching of kernels and host functions.
#include <cstring>
#include <map>
#include <string>

#include "context.h"
#include "kernel.h"
#include "stream.h"

namespace emulator {
namespace {

using Kernels = std::map<std::string, Kernel>;

struct Function {
  Kernel kernel;
  CUdevice device;
};

struct Argument {
  Argument(const void *from, size_t size) { std::memcpy(bytes, from, size); }
  alignas(64) char bytes[4096];  // CUDA 12.0's limit.
};

CUresult launch(CUfunction handle, unsigned blocks, unsigned threads, CUstream stream,
                void **arguments, bool overlap) {
  TRY(need_context());
  const auto *function = reinterpret_cast<const Function *>(handle);
  if (!function || function->device != current_device()) return CUDA_ERROR_INVALID_HANDLE;
  if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > kMaxThreads) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  Kernel kernel = function->kernel;
  // A kernel that does nothing still has to become resident.
  if (!kernel.entry) return submit(stream, {kBlocks, [](unsigned) {}, 1, overlap});

  if (!arguments) return CUDA_ERROR_INVALID_VALUE;
  auto argument = std::make_shared<Argument>(arguments[0], kernel.argument_size);
  auto run = [=](unsigned block) {
    run_block(kernel.entry, argument->bytes, block, blocks, threads);
  };
  return submit(stream, {kBlocks, run, blocks, overlap});
}

}  // namespace

bool add_kernel(const char *name, Kernel kernel) {
  if (kernel.argument_size > sizeof(Argument)) fatal("the argument of %s is too large", name);
  return immortal<Kernels>().emplace(name, kernel).second;
}

}  // namespace emulator

using namespace emulator;

extern "C" {

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  TRY(unsafe_call());
  if (!image) return CUDA_ERROR_INVALID_VALUE;
  drain();
  *module = current_device() + 1;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule) {
  TRY(unsafe_call());
  drain();
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  CUdevice device = module - 1;
  if (check_device(device)) return CUDA_ERROR_INVALID_HANDLE;
  const Kernels &kernels = immortal<Kernels>();
  Kernel kernel = kernels.count(name) ? kernels.at(name) : Kernel{};
  *function = reinterpret_cast<CUfunction>(new Function{kernel, device});
  return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function) { return function ? 0 : CUDA_ERROR_INVALID_HANDLE; }

CUresult cuFuncGetAttribute(int *value, int, CUfunction function) {
  *value = 0;
  return cuFuncLoad(function);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned, CUstream stream, void **arguments,
                        void **) {
  return launch(function, gx * gy * gz, bx * by * bz, stream, arguments, false);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction function, void **arguments, void **) {
  bool overlap = false;
  for (unsigned i = 0; i < c->numAttrs; i++) {
    if (c->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    overlap = c->attrs[i].value.programmaticStreamSerializationAllowed;
  }
  return launch(function, c->gridDimX * c->gridDimY * c->gridDimZ,
                c->blockDimX * c->blockDimY * c->blockDimZ, c->hStream, arguments, overlap);
}

CUresult cuStreamWaitValue64_v2(CUstream stream, CUdeviceptr address, uint64_t value, unsigned) {
  Work work = {kCopies, [](unsigned) {}};
  work.condition = [=] {
    return __atomic_load_n(reinterpret_cast<uint64_t *>(address), __ATOMIC_ACQUIRE) >= value;
  };
  return submit(stream, work);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
  return submit(stream, {kHostFunctions, [=](unsigned) { function(data); }});
}

}  // extern "C"
