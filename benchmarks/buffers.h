// A rank's input and output, generated and checked on its GPU.
#ifndef DFCCL_BENCHMARKS_BUFFERS_H
#define DFCCL_BENCHMARKS_BUFFERS_H

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

// The data of one run. Any rank can compute every rank's input from it.
struct Pattern {
  uint64_t seed;
  size_t count;
  int rank;
  int ranks;
};

// Its memory lasts until the process ends, so that no peer is left mapping freed memory.
class Buffers {
 public:
  Buffers(size_t max_count, cudaStream_t stream);

  const float *input() const { return input_; }
  float *output() const { return output_; }

  // Gives the input random values and poisons the output. Waits for the stream.
  void Prepare(const Pattern &pattern);

  // Ends the process unless the output holds exactly the sum, the input is unchanged, and the
  // poison just past the output is intact.
  void Verify(const Pattern &pattern);

 private:
  cudaStream_t stream_;
  float *input_;
  float *output_;
  unsigned long long *first_wrong_;  // On the device.
};

#endif  // DFCCL_BENCHMARKS_BUFFERS_H
