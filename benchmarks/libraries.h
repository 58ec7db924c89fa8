// dfccl and NCCL behind one interface.
#ifndef DFCCL_BENCHMARKS_LIBRARIES_H
#define DFCCL_BENCHMARKS_LIBRARIES_H

#include <cuda_runtime.h>

#include <cstddef>
#include <functional>
#include <string>

#include "team.h"

// One communicator.
struct Library {
  std::string name;
  std::string version;  // Of the library that was loaded, which may differ from its header's.
  int ctas;             // NCCL's cap on blocks, or 0.
  // Enqueues a float32 sum.
  std::function<void(const float *input, float *output, size_t count, cudaStream_t)> all_reduce;
  std::function<void()> close;
};

// Both are collective, and use the current device.
Library OpenDfccl(Team &team);
Library OpenNccl(Team &team, int ctas);  // With ctas 0, NCCL_MAX_CTAS or NCCL's default applies.

#endif  // DFCCL_BENCHMARKS_LIBRARIES_H
