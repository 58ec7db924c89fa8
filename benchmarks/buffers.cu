#include <algorithm>
#include <string>

#include "buffers.h"
#include "check.h"

namespace {

constexpr size_t kGuardCount = 1024;
constexpr int kPoisonByte = 0xff;  // Four of them make a NaN.
constexpr unsigned long long kNoneWrong = ~0ull;
constexpr unsigned kThreads = 256;

unsigned Blocks(size_t count) { return std::min<size_t>(count / kThreads + 1, 2048); }

// A multiple of 2^-17 in [-1, 1). A sum of 64 fits float32's 24 bits, so it is exact in any order.
__device__ float Element(uint64_t seed, int rank, size_t index) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  uint64_t bits = ((seed * 64 + rank) * kOdd + index) * kOdd;
  bits = (bits ^ bits >> 32) * kOdd;
  bits = (bits ^ bits >> 29) * kOdd;
  return static_cast<float>(static_cast<int>(bits >> 46) - (1 << 17)) * (1.0f / (1 << 17));
}

__device__ size_t FirstIndex() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ size_t Stride() { return size_t{gridDim.x} * blockDim.x; }

__global__ void Generate(Pattern pattern, float *input) {
  for (size_t i = FirstIndex(); i < pattern.count; i += Stride()) {
    input[i] = Element(pattern.seed, pattern.rank, i);
  }
}

__global__ void FindWrong(Pattern pattern, const float *input, const float *output,
                          unsigned long long *first_wrong) {
  for (size_t i = FirstIndex(); i < pattern.count + kGuardCount; i += Stride()) {
    bool right;
    if (i < pattern.count) {
      float sum = 0;
      for (int rank = 0; rank < pattern.ranks; rank++) sum += Element(pattern.seed, rank, i);
      right = output[i] == sum && input[i] == Element(pattern.seed, pattern.rank, i);
    } else {
      right = __float_as_uint(output[i]) == kPoisonByte * 0x01010101u;
    }
    if (!right) {
      atomicMin(first_wrong, static_cast<unsigned long long>(i));
      return;
    }
  }
}

}  // namespace

Buffers::Buffers(size_t max_count, cudaStream_t stream) : stream_(stream) {
  CHECK(cudaMalloc(&input_, max_count * sizeof(float)));
  CHECK(cudaMalloc(&output_, (max_count + kGuardCount) * sizeof(float)));
  CHECK(cudaMalloc(&first_wrong_, sizeof *first_wrong_));
  CHECK(cudaMemcpyAsync(first_wrong_, &kNoneWrong, sizeof kNoneWrong, cudaMemcpyHostToDevice,
                        stream_));
}

void Buffers::Prepare(const Pattern &pattern) {
  Generate<<<Blocks(pattern.count), kThreads, 0, stream_>>>(pattern, input_);
  CHECK(cudaGetLastError());
  CHECK(cudaMemsetAsync(output_, kPoisonByte, (pattern.count + kGuardCount) * sizeof(float),
                        stream_));
  CHECK(cudaStreamSynchronize(stream_));
}

void Buffers::Verify(const Pattern &pattern) {
  FindWrong<<<Blocks(pattern.count), kThreads, 0, stream_>>>(pattern, input_, output_,
                                                             first_wrong_);
  CHECK(cudaGetLastError());
  unsigned long long index;
  CHECK(cudaMemcpyAsync(&index, first_wrong_, sizeof index, cudaMemcpyDeviceToHost, stream_));
  CHECK(cudaStreamSynchronize(stream_));
  if (index == kNoneWrong) return;
  std::string where = "element " + std::to_string(index) + " of " + std::to_string(pattern.count) +
                      " on rank " + std::to_string(pattern.rank);
  Die(index < pattern.count ? "wrong sum or changed input" : "write past the output",
      where.c_str());
}
