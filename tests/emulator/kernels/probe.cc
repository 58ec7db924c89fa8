// A kernel for testing the emulator itself. gocore/cuda/emulator_test.go mirrors Probe.
#include "../kernel.h"
#include "../scheduler.h"
#include "builtins.h"

namespace {

struct Probe {
  unsigned gate;  // The blocks spin until it is open.
  unsigned started, finished;
  unsigned sum;    // Of all threads' indices.
  unsigned races;  // Threads that read a neighbour's value too early, for want of a barrier.
};

__global__ void probe(Probe *state) {
  __shared__ unsigned values[emulator::kMaxThreads];
  const bool leader = threadIdx.x == 0;
  const unsigned neighbour = (threadIdx.x + 1) % blockDim.x;
  if (leader) atomicAdd(&state->started, 1);
  __syncthreads();
  emulator::release_dependents();
  emulator::wait_for_prerequisites();
  while (__syncthreads_and(!leader || atomicOr(&state->gate, 0) == 0)) emulator::read_clock();

  values[threadIdx.x] = blockDim.x;
  __syncthreads();
  values[threadIdx.x] = threadIdx.x;
  if (values[neighbour] != neighbour) atomicAdd(&state->races, 1);
  __syncthreads();
  atomicAdd(&state->sum, values[neighbour]);
  if (!leader) return;
  if (!__syncthreads_or(false)) atomicAdd(&state->finished, 1);
}

const bool added = emulator::add_kernel<Probe *, probe>("emulator_probe");

}  // namespace
