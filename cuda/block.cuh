// What the threads of one block share. Every function in the kernel is called by
// all of them together, unless it says that it is for one thread.
#pragma once

#include <ptx.cuh>

// An operand of the current step, for the current lane and round.
struct alignas(16) Span {
  u64 address;
  u32 bytes;
  u32 mark;  // 0, kStreamingMark, or the flag that this operand's packets carry.
};
constexpr u32 kStreamingMark = 1;
constexpr u32 kPacketMark = 1u << 31;

struct Block {
  Span spans[kMaxStepOperands];
  Op op;
  Program program;
  Extent extents[2 * kMaxSeats];
  double scales[kMaxSeats];
  u32 row[kMaxSeats + kGrantWords];  // The payloads last seen.
  u32 acks[kMaxAcks];
  u64 turn;  // 0 unless the operation is staged.
  Scheduler *scheduler;
  Mailbox *mailbox;
  u64 note;  // For thread 0 to tell the others something.
};

static __shared__ Block block;

template <class T>
__device__ __forceinline__ u64 address_of(const T *pointer) {
  return reinterpret_cast<u64>(pointer);
}

__device__ __forceinline__ bool first_thread() { return threadIdx.x == 0; }

// Returns thread 0's value.
__device__ __forceinline__ u64 broadcast(u64 value) {
  __syncthreads();
  if (first_thread()) block.note = value;
  __syncthreads();
  return block.note;
}

// Copies whole words. The last threads do it, since the first are the ones that poll.
__device__ __forceinline__ void copy_words(void *to, const void *from, u32 bytes) {
  for (u32 i = blockDim.x - 1 - threadIdx.x; i * 8 < bytes; i += blockDim.x) {
    static_cast<u64 *>(to)[i] = static_cast<const u64 *>(from)[i];
  }
}

__device__ __forceinline__ u64 arena_of(u32 seat) {
  const Op &op = block.op;
  return op.arenas + (op.route.paired ? op.route.ranks[seat] : seat) * op.stride;
}

// Returns where, in a seat's arena, the word lies that is at `mine` in this seat's.
__device__ __forceinline__ u64 at_seat(u32 seat, u64 mine) {
  return mine - arena_of(block.op.route.seat) + arena_of(seat);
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

// For one thread. Tells every rank's host how far this seat has got.
__device__ __forceinline__ void report_phase(u32 phase) {
  const Op &op = block.op;
  store_relaxed(op.places + op.route.seat * u64(kPlaceStride), op.tag << kPhaseBits | phase);
}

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
  static constexpr u32 kMost = 250000;

 private:
  u32 budget_;
  u32 polls_ = 0;
  u32 since_ = 0;
};
