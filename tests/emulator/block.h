// Runs one thread block on the calling OS thread, with a fiber for each of its threads.
#ifndef DFCCL_TESTS_EMULATOR_BLOCK_H_
#define DFCCL_TESTS_EMULATOR_BLOCK_H_

#include <cstdint>

namespace emulator {

constexpr unsigned kMaxThreads = 1024;

struct Position {
  struct {
    unsigned x;
  } thread, block, threads, blocks;
};

// That of the fiber which is running.
extern __thread Position position;

using Entry = void (*)(const void *argument);

void run_block(Entry entry, const void *argument, unsigned block, unsigned blocks,
               unsigned threads);

struct Votes {
  bool all, any;
};

// Threads that have returned are not waited for. The rest must all come from the same line.
Votes barrier(bool vote, int line);

// Nanoseconds. A kernel reads the clock only when it is stalled, so this also yields the CPU.
uint64_t read_clock();

// From 0 to bound - 1.
unsigned random_below(unsigned bound);

}  // namespace emulator

#endif  // DFCCL_TESTS_EMULATOR_BLOCK_H_
