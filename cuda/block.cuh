// What the threads of one block share. Every function in the kernel is called by
// all of them together, unless it says that it is for one thread.
//
// A small operation's time goes on the instructions that it runs one after another,
// about six cycles each. So work is done ahead or by other warps wherever it can be.
#pragma once

#include <ptx.cuh>

// An operand, for the current lane and iteration.
struct alignas(16) Span {
  u64 address;  // For an inbox, that of credit 0.
  u32 bytes;
  u32 mark;  // 0, kStreamingMark, or kPacketMark and the seat that sends them.
};
constexpr u32 kStreamingMark = 1;
constexpr u32 kPacketMark = 1u << 31;

struct Block {
  Span spans[kMaxOperands];
  u64 succeeded[2];  // From the mailbox.
  Op op;             // Of a queued operation.
  Program program;
  Extent extents[2 * kMaxSeats];
  double scales[kMaxSeats];
  u32 row[kMaxSeats + kGrantWords];  // The payloads last seen.
  u32 acks[kMaxAcks];
  u64 lent[2 * kMaxDirectSeats];  // The seats' inputs, and then their outputs.
  // A state to store for the hosts if the lane stalls. Stores to host memory are slow,
  // and a lane that does not stall needs nobody's daemon started.
  u64 news_address, news;
  u64 note;  // For thread 0 to tell the others something.
};

static __shared__ Block block;

template <class T>
__device__ __forceinline__ u64 address_of(const T *pointer) {
  return reinterpret_cast<u64>(pointer);
}

__device__ __forceinline__ bool first_thread() { return threadIdx.x == 0; }

// Counts from the last thread, for work that should overlap with the first threads' polling.
__device__ __forceinline__ u32 spare_thread() { return blockDim.x - 1 - threadIdx.x; }

// Returns thread 0's value.
__device__ __forceinline__ u64 broadcast(u64 value) {
  __syncthreads();
  if (first_thread()) block.note = value;
  __syncthreads();
  return block.note;
}

__device__ __forceinline__ void copy_words(void *to, const void *from, u32 bytes) {
#pragma unroll 1
  for (u32 i = spare_thread(); i * 8 < bytes; i += blockDim.x) {
    static_cast<u64 *>(to)[i] = static_cast<const u64 *>(from)[i];
  }
}

__device__ __forceinline__ u64 tagged(u64 tag, u32 payload) {
  return tag << kPayloadBits | payload;
}

constexpr u32 kAbsent = ~0u;

// Returns the payload of a word, or kAbsent if it lacks the tag.
__device__ __forceinline__ u32 payload_of(u64 word, u64 tag) {
  const u64 rest = word ^ tag << kPayloadBits;
  return rest <= kPayloadMask ? u32(rest) : kAbsent;
}

__device__ __forceinline__ bool offers_eager(const Op &op) {
  return op.first.program && !(op.flags & kFlagDirect);
}

// For one thread. Orders its accesses, and those that a barrier has ordered before them, for the
// peers.
__device__ __forceinline__ void fence_seats(const Op &op) {
  if (op.flags & kFlagOneGPU) {
    fence_device();
  } else {
    fence_system();
  }
}

// One run of an operation. `op` is in the launch's parameters if that launch starts it.
struct Job {
  const Op &op;
  u64 tag, row;
  u64 turn;  // Once matched: 0 unless the pass is staged.

  __device__ __forceinline__ u64 arena(u32 seat) const { return op.arenas + seat * op.stride; }

  // Where, in a seat's arena, the word lies that is at `mine` in this seat's.
  __device__ __forceinline__ u64 at_seat(u32 seat, u64 mine) const {
    return mine - op.home + arena(seat);
  }

  __device__ __forceinline__ u64 state(u32 phase) const { return tag << kPhaseBits | phase; }

  // For one thread. Tells every rank's host how far this seat has got.
  __device__ __forceinline__ void report(u32 phase) const { store_relaxed(op.state, state(phase)); }
};

// How long to go on polling. It reads the clock only once a poll has failed a few times.
class Patience {
 public:
  __device__ explicit Patience(u32 budget) : budget_(budget) {}

  // Call after each failed poll.
  __device__ __forceinline__ bool spent() {
    if (budget_ == 0) return true;
    if (++polls_ % 4 != 0) return false;
    bool late = false;
    if (first_thread()) {
      const u32 now = u32(nanoseconds());
      if (polls_ == 4) since_ = now;
      late = now - since_ >= budget_;
      if (now - since_ > kStalled && block.news_address != 0) {
        store_relaxed(block.news_address, block.news);
        fence_device();  // Another block may report the end.
        block.news_address = 0;
      }
    }
    return __syncthreads_or(late);
  }

  // Progress is evidence that the peers are on this operation too, so it earns
  // more patience. That is what draws all ranks onto the same work.
  __device__ __forceinline__ void reward() {
    polls_ = 0;
    budget_ = budget_ < kMost / 4 ? budget_ * 4 : kMost;
  }

  // Nanoseconds.
  static constexpr u32 kLeast = 2000;
  static constexpr u32 kStalled = 16000;
  static constexpr u32 kMost = 250000;

 private:
  u32 budget_;
  u32 polls_ = 0;
  u32 since_ = 0;
};
