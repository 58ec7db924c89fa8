// A rank's input and output for one case.
#ifndef DFCCL_BENCHMARKS_BUFFERS_H
#define DFCCL_BENCHMARKS_BUFFERS_H

#include <cstddef>

#include "case.h"
#include "device.h"
#include "library.h"
#include "pattern.h"
#include "team.h"

// Two allocations, which are kept from case to case.
struct Allocations {
  char *input;
  char *output;
};

class Buffers {
 public:
  // The bytes that each allocation needs, whatever the rank.
  static size_t Room(const Case &c) {
    return 2 * kGuardBytes + c.bytes + (c.offset + Team::kMaxRanks) * Width(c.type);
  }

  Buffers(Allocations memory, const Case &c, int rank, int ranks)
      : pattern_(c.collective, c.type, c.bytes, rank, ranks),
        input_(memory.input + kGuardBytes + c.offset * Width(c.type)),
        output_(memory.output + kGuardBytes + c.offset * Width(c.type)) {}

  Operation operation() const {
    return {pattern_.collective, pattern_.type, input_, output_, pattern_.count, ""};
  }

  void Prepare(uint32_t seed) {
    pattern_.seed = seed;
    device::Prepare(pattern_, input_, output_);
  }

  size_t CountWrong() const { return device::CountWrong(pattern_, input_, output_); }

 private:
  Pattern pattern_;
  char *input_;
  char *output_;
};

#endif  // DFCCL_BENCHMARKS_BUFFERS_H
