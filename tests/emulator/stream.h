// Streams, and their capture into graphs.
#ifndef DFCCL_TESTS_EMULATOR_STREAM_H_
#define DFCCL_TESTS_EMULATOR_STREAM_H_

#include <memory>
#include <vector>

#include "scheduler.h"

namespace emulator {

// A chain of nodes. An executable graph is a copy.
struct Graph {
  CUdevice device;
  std::vector<Work> nodes;
  std::vector<std::shared_ptr<void>> user_objects;
};

// Enqueues the work, or adds it to the graph that the stream is capturing. As with a launch on a
// real GPU, the stream must belong to the current context.
CUresult submit(CUstream stream, Work work);

bool is_capturing(CUstream stream);

// Begins a call that CUDA deems unsafe during a capture. If the capture modes forbid it, this
// fails and ruins the captures concerned. It also needs a context.
CUresult unsafe_call();

}  // namespace emulator

#endif  // DFCCL_TESTS_EMULATOR_STREAM_H_
