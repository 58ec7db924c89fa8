// What only the GPU program has.
#ifndef DFCCL_BENCHMARKS_GPU_H
#define DFCCL_BENCHMARKS_GPU_H

#include <cuda_runtime.h>

#include "device.h"
#include "rank.h"
#include "report.h"

inline void Check(cudaError_t status, const char *call) {
  if (status != cudaSuccess) Die(call, cudaGetErrorString(status));
}

inline cudaStream_t CudaStream() { return static_cast<cudaStream_t>(device::Stream()); }

inline int CountGpus() {
  int count;
  CHECK(cudaGetDeviceCount(&count));
  return count;
}

// Launches, with all ranks launching, and one rank's copy of the case's size.
void MeasureFloors(Rank &rank, const Case &c);

// Start-up, GPU memory and idling. No earlier case may have opened a library.
void MeasureCosts(Rank &rank, const Case &c);

#endif  // DFCCL_BENCHMARKS_GPU_H
