#include "block.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "context.h"

#ifndef __x86_64__
#error "The emulator switches fibers with x86-64 code."
#endif

// Pushes the registers that a callee must keep, stores the stack pointer in *save, and returns
// into the fiber whose stack pointer is resume. swapcontext() would cost a system call.
extern "C" void emulator_switch(void **save, void *resume);
asm(R"(
  .pushsection .text
  .globl emulator_switch
  .hidden emulator_switch
  .type emulator_switch, @function
emulator_switch:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp
  pop %\r
  .endr
  ret
  .popsection
)");

namespace emulator {

__thread Position position;

namespace {

constexpr int kSavedRegisters = 6;
constexpr size_t kPage = 4096;
constexpr size_t kStack = 17 * kPage;  // The lowest page is a guard.

// In a round, each live fiber runs once: up to the next barrier, or to its end.
struct Block {
  Entry entry;
  const void *argument;
  void *caller;  // Stack pointers.
  void *fibers[kMaxThreads];
  char *stacks[kMaxThreads];

  uint16_t order[kMaxThreads];  // Those before `waiting` have reached this round's barrier.
  unsigned live, turn, waiting;
  int line;
  Votes votes, last_votes;
  bool yielded;
};

__thread Block *running;

uint64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

// Any two fibers run in either order with equal chance. Turning and flipping the order is enough
// for that, and keeps the accesses of neighbours in the same cache lines.
void begin_round(Block &b) {
  b.live = b.waiting;
  b.turn = b.waiting = 0;
  b.last_votes = b.votes;
  b.votes = {true, false};
  b.yielded = false;
  if (b.live == 0) return;
  std::rotate(b.order, b.order + random_below(b.live), b.order + b.live);
  if (random_below(2)) std::reverse(b.order, b.order + b.live);
}

void resume(Block &b, void **save) {
  if (b.live == 0) return emulator_switch(save, b.caller);
  position.thread.x = b.order[b.turn];
  void **next = &b.fibers[position.thread.x];
  if (next != save) emulator_switch(save, *next);
}

void end_turn(Block &b) {
  void **save = &b.fibers[b.order[b.turn]];
  if (++b.turn == b.live) begin_round(b);
  resume(b, save);
}

void fiber_main() {
  running->entry(running->argument);
  end_turn(*running);
}

void prepare_fiber(Block &b, unsigned thread) {
  if (!b.stacks[thread]) {
    void *stack = mmap(nullptr, kStack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED || mprotect(stack, kPage, PROT_NONE)) fatal("no memory for a fiber");
    b.stacks[thread] = static_cast<char *>(stack);
  }
  // Staggered, or all the stacks' tops would compete for one cache set.
  void **top = reinterpret_cast<void **>(b.stacks[thread] + kStack - thread * 320 % kPage);
  top[-1] = nullptr;  // The return address that fiber_main expects, and never uses.
  top[-2] = reinterpret_cast<void *>(fiber_main);
  b.fibers[thread] = top - 2 - kSavedRegisters;
  b.order[thread] = thread;
}

}  // namespace

void run_block(Entry entry, const void *argument, unsigned block, unsigned blocks,
               unsigned threads) {
  if (!running) running = new Block{};
  Block &b = *running;
  b.entry = entry;
  b.argument = argument;
  position = {{0}, {block}, {threads}, {blocks}};
  for (unsigned thread = 0; thread < threads; thread++) prepare_fiber(b, thread);
  b.waiting = threads;
  begin_round(b);
  resume(b, &b.caller);
}

Votes barrier(bool vote, int line) {
  Block &b = *running;
  if (b.waiting > 0 && line != b.line) {
    fatal("threads of one block wait at different barriers, on lines %d and %d", b.line, line);
  }
  b.line = line;
  b.votes.all &= vote;
  b.votes.any |= vote;
  b.order[b.waiting++] = b.order[b.turn];
  end_turn(b);
  return b.last_votes;
}

uint64_t read_clock() {
  if (!running->yielded) sched_yield();
  running->yielded = true;
  return now();
}

unsigned random_below(unsigned bound) {
  static __thread uint64_t state;
  if (state == 0) state = now() * gettid();
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 32) * bound >> 32;
}

}  // namespace emulator
