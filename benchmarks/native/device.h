// Where a rank's buffers are. A program links device_gpu.cu or device_host.cc.
#ifndef DFCCL_BENCHMARKS_DEVICE_H
#define DFCCL_BENCHMARKS_DEVICE_H

#include <cstddef>

#include "pattern.h"

namespace device {

void Start(int rank);
int Ordinal();   // Negative on the host.
void *Stream();  // The one that all work goes on.

// With cudaMalloc or malloc. It lasts until the process ends, so no peer can map freed memory.
void *Allocate(size_t bytes);

void WaitForStream();

// These two return once the device is idle.
void Prepare(const Pattern &pattern, char *input, char *output);
size_t CountWrong(const Pattern &pattern, const char *input, const char *output);

}  // namespace device

#endif  // DFCCL_BENCHMARKS_DEVICE_H
