// Copies and fills, each as synchronous as CUDA makes it.
#include <algorithm>
#include <cstring>
#include <vector>

#include "context.h"
#include "regions.h"
#include "stream.h"

using namespace emulator;

namespace {

constexpr CUstream kLegacy = 0;

CUresult check_range(CUdeviceptr start, size_t size) {
  return size == 0 || is_mapped(start, size) ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult copy(void *to, const void *from, size_t size, CUstream stream) {
  return submit(stream, {kCopies, [=](unsigned) { std::memmove(to, from, size); }});
}

bool is_pageable(const void *memory) { return !region_at(address_of(memory)); }

// Waiting on a copy's behalf is not an unsafe call, whatever other threads are capturing.
CUresult finish(CUstream stream) {
  int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuThreadExchangeStreamCaptureMode(&mode);
  CUresult result = cuStreamSynchronize(stream);
  cuThreadExchangeStreamCaptureMode(&mode);
  return result;
}

}  // namespace

extern "C" {

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  TRY(check_range(to, size));
  return submit(stream, {kCopies, [=](unsigned) { std::memset(bytes_at(to), value, size); }});
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  TRY(check_range(to, size));
  TRY(check_range(from, size));
  return copy(bytes_at(to), bytes_at(from), size, stream);
}

// Pageable memory is read before the call returns, except by a graph.
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  TRY(check_range(to, size));
  if (!is_pageable(from) || is_capturing(stream)) return copy(bytes_at(to), from, size, stream);
  const char *source = static_cast<const char *>(from);
  auto staged = std::make_shared<std::vector<char>>(source, source + size);
  return submit(stream,
                {kCopies, [=](unsigned) { std::copy_n(staged->data(), size, bytes_at(to)); }});
}

// Pageable memory is written before the call returns, except by a graph.
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  TRY(check_range(from, size));
  TRY(copy(to, bytes_at(from), size, stream));
  return is_pageable(to) && !is_capturing(stream) ? finish(stream) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  TRY(check_range(to, size));
  TRY(copy(bytes_at(to), from, size, kLegacy));
  return finish(kLegacy);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  TRY(cuMemcpyDtoHAsync_v2(to, from, size, kLegacy));
  return finish(kLegacy);
}

// Despite its name, this does not wait.
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoDAsync_v2(to, from, size, kLegacy);
}

}  // extern "C"
