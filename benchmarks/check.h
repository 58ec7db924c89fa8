// Ends the rank, with the library's own message, if a call fails.
#ifndef DFCCL_BENCHMARKS_CHECK_H
#define DFCCL_BENCHMARKS_CHECK_H

#include <cuda_runtime.h>
#include <unistd.h>

#include <cstdio>

// Skips exit handlers, which could wait for a kernel that is waiting for a peer.
[[noreturn]] inline void Die(const char *what, const char *why) {
  std::fprintf(stderr, "%s: %s\n", what, why);
  _exit(1);
}

inline void Check(cudaError_t status, const char *call) {
  if (status != cudaSuccess) Die(call, cudaGetErrorString(status));
}

// Finds the overload of Check for the call's status type.
#define CHECK(call) Check(call, #call)

#endif  // DFCCL_BENCHMARKS_CHECK_H
