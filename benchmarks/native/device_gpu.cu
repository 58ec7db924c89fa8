#include <algorithm>

#include "gpu.h"

namespace {

constexpr unsigned kThreads = 256;

int ordinal;
cudaStream_t stream;
unsigned long long *wrong_count;  // On the device.

unsigned Blocks(const Pattern &pattern) {
  return std::min<size_t>(std::max(pattern.input_count, pattern.output_count) / kThreads + 1, 2048);
}

__device__ size_t FirstIndex() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ size_t Stride() { return size_t{gridDim.x} * blockDim.x; }

__global__ void Fill(Pattern pattern, char *input) { pattern.Fill(input, FirstIndex(), Stride()); }

__global__ void AddWrong(Pattern pattern, const char *input, const char *output,
                         unsigned long long *total) {
  const unsigned long long wrong = pattern.CountWrong(input, output, FirstIndex(), Stride());
  if (wrong > 0) atomicAdd(total, wrong);
}

}  // namespace

namespace device {

void Start(int rank) {
  ordinal = rank % CountGpus();
  CHECK(cudaSetDevice(ordinal));
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaMalloc(&wrong_count, sizeof *wrong_count));
}

int Ordinal() { return ordinal; }
void *Stream() { return stream; }

void *Allocate(size_t bytes) {
  void *memory;
  CHECK(cudaMalloc(&memory, bytes));
  return memory;
}

void WaitForStream() { CHECK(cudaStreamSynchronize(stream)); }

// Waiting for the whole device also sees dfccl's daemon out, which would hold blocks during the
// next contender's turn.
void Prepare(const Pattern &pattern, char *input, char *output) {
  Fill<<<Blocks(pattern), kThreads, 0, stream>>>(pattern, input);
  CHECK(cudaGetLastError());
  CHECK(cudaMemsetAsync(output - kGuardBytes, kPoisonByte,
                        pattern.output_count * Width(pattern.type) + 2 * kGuardBytes, stream));
  CHECK(cudaDeviceSynchronize());
}

size_t CountWrong(const Pattern &pattern, const char *input, const char *output) {
  CHECK(cudaMemsetAsync(wrong_count, 0, sizeof *wrong_count, stream));
  AddWrong<<<Blocks(pattern), kThreads, 0, stream>>>(pattern, input, output, wrong_count);
  CHECK(cudaGetLastError());
  unsigned long long wrong;
  CHECK(cudaMemcpyAsync(&wrong, wrong_count, sizeof wrong, cudaMemcpyDeviceToHost, stream));
  CHECK(cudaDeviceSynchronize());
  return wrong;
}

}  // namespace device
