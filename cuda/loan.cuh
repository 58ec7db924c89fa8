// How the seats of a direct pass give each other's buffers back. It uses only the operation's own
// row, so any number can run side by side.
//
// A seat whose lanes have all finished says so in its header. One that gives up takes its header
// back. The last lane looks at the headers before it ends, so no operation finishes with data that
// was no longer on offer. A lane that writes says so first and then looks, while the owner takes
// back first and then looks, so one of them sees the other.
#pragma once

#include "handshake.cuh"

// For one thread. Counts this lane in or out of those that may be storing to peers' outputs.
__device__ __forceinline__ void count_writer(const Op &op, u32 change) {
  atomicAdd_system(reinterpret_cast<u32 *>(op.home + op.route.writers), change);
}

// A match must follow, and the lane may not wait beyond its patience before end_writes.
__device__ __forceinline__ void begin_writes(const Op &op) {
  if (first_thread()) {
    count_writer(op, 1);
    op.flags &kFlagOneGPU ? order_device() : order_system();
  }
  __syncthreads();
}

// For one thread, after a barrier that follows the writes.
__device__ __forceinline__ void end_writes(const Op &op) {
  fence_seats(op);
  count_writer(op, ~0u);
}

// The peers of the program's last step with an action.
__device__ __forceinline__ u32 peers_of(u32 action) {
  u32 peers = 0;
#pragma unroll 1
  for (u32 i = 0; i < block.program.length; i++) {
    if (block.program.steps[i].action == action) peers = u32(block.program.steps[i].peers);
  }
  return peers;
}

// For a lane that has done its moves. Returns whether it is the last, which has told the owners.
__device__ __forceinline__ bool finish_lane(const Job &job, u32 *finished, bool writes) {
  const Op &op = job.op;
  bool last = false;
  if (first_thread()) {
    writes ? end_writes(op) : fence_seats(op);
    last = op.lanes == 1 || atomicAdd(finished, 1u) == op.lanes - 1;
    if (last && op.lanes > 1) {
      store_relaxed32(address_of(finished), 0);
      fence_device();  // The headers are looked at after the other lanes' loads.
    }
  }
  if (!__syncthreads_or(last)) return false;
  if (threadIdx.x < op.route.seats && peers_of(kSignal) >> threadIdx.x & 1) {
    fence_seats(op);
    store_relaxed(job.at_seat(threadIdx.x, job.row + 8 * op.route.seat),
                  tagged(job.tag, block.row[op.route.seat] | kFinished));
  }
  return true;
}

// Whether a seat's header keeps this seat from ending. The borrowers must have finished.
__device__ __forceinline__ bool holds_up(u32 header, u32 seat, u32 borrowers) {
  return !is_final(header) || (borrowers >> seat & 1 && !(header & kFinished));
}

// A borrower may have written what it read from a third seat, so every header is looked at once
// more after the borrowers have finished.
__device__ __forceinline__ bool await_borrowers(const Job &job, u32 borrowers, Patience &patience) {
  const u32 seat = threadIdx.x, seats = job.op.route.seats;
#pragma unroll 1
  for (u32 looks = borrowers != 0 && seats > 2 ? 2 : 1; looks > 0; looks--) {
    while (__syncthreads_or(
        seat < seats &&
        holds_up(payload_of(load_acquire(job.row + 8 * seat), job.tag), seat, borrowers))) {
      if (patience.spent()) return false;
    }
  }
  return true;
}

// Returns once no live seat can write the output. A lane that is writing needs nothing to finish,
// not even its host, and a failed communicator starts no more operations. A seat whose context has
// faulted counts as dead.
__device__ __forceinline__ void withdraw(const Job &job) {
  const Op &op = job.op;
  const u32 seat = spare_thread();
  send_header(job, kOfferSoon << kOfferShift);
  // Only a loan keeps the host watching for deaths, so a seat that lent no output must not wait.
  const bool lent = seat < op.route.seats && op.lent[1][seat] != 0;
  if (lent) order_system();
  while (__syncthreads_or(lent && load_relaxed32(job.arena(seat) + op.route.writers) != 0 &&
                          !(load_relaxed32(op.abandon) >> kDeadShift >> seat & 1))) {
  }
  if (lent) fence_system();
  __syncthreads();
}
