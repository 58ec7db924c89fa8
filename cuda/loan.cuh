// How a seat that gives up a direct pass gets its buffers back from the other seats' lanes.
//
// It takes its header back. A lane that reads looks at the headers again before it ends, so it
// never finishes with data that was no longer on offer. A lane that writes says so first and then
// looks, while the owner takes back first and then looks, so one of them sees the other.
#pragma once

#include "handshake.cuh"

// A lane's signal word at a seat.
__device__ __forceinline__ u64 signal_word(const Job &job, u32 seat, u32 lane) {
  const Route &route = job.op.route;
  return job.arena(seat) + route.signals + 8 * (lane * route.seats + route.seat);
}

// For the thread of a seat.
__device__ __forceinline__ bool has_withdrawn(const Job &job) {
  return !is_final(payload_of(load_relaxed(job.row + 8 * threadIdx.x), job.tag));
}

// Whether all that a lane has read was still on offer. Its loads have returned.
__device__ __forceinline__ bool offers_stand(const Job &job) {
  const bool is_seat = threadIdx.x < job.op.route.seats;
  // A receiver's turn does not wait for its sender, so its signal must land before the next turn's.
  if (is_seat && job.op.route.leader != 0) fence_seats(job.op);
  return !__syncthreads_or(is_seat && has_withdrawn(job));
}

__device__ __forceinline__ bool writes_to_my_seat() {
  return threadIdx.x < kMaxDirectSeats && block.program.written >> threadIdx.x & 1;
}

// For a lane that stops short of its last signal, which does the same.
__device__ __forceinline__ void end_writes(const Job &job, u32 lane) {
  if (!writes_to_my_seat()) return;
  fence_seats(job.op);
  store_relaxed(signal_word(job, threadIdx.x, lane), tagged(job.turn, 0));
}

// Returns whether the lane may store to the other seats' outputs. It must then not wait for
// anything before end_writes.
__device__ __forceinline__ bool begin_writes(const Job &job, u32 lane) {
  bool withdrawn = false;
  if (writes_to_my_seat()) {
    store_relaxed(signal_word(job, threadIdx.x, lane), tagged(job.turn, kWriting));
    job.op.flags &kFlagOneGPU ? order_device() : order_system();
    withdrawn = has_withdrawn(job);
  }
  if (!__syncthreads_or(withdrawn)) return true;
  end_writes(job, lane);
  return false;
}

// Returns once no live seat can write the output. A lane that is writing needs nothing to finish,
// not even its host.
__device__ __forceinline__ void withdraw(const Job &job) {
  const Op &op = job.op;
  send_header(job, kOfferSoon << kOfferShift);
  if (spare_thread() < op.route.seats) order_system();
  // Only a loan keeps the host watching for deaths, so a seat that lent no output must not wait.
  const bool lent = threadIdx.x < op.route.seats && op.lent[1][threadIdx.x] != 0;
  for (bool written = __syncthreads_or(lent); written;) {
    written = false;
    for (u32 i = threadIdx.x; i < op.first.lanes * op.route.seats; i += blockDim.x) {
      written |= (load_acquire(op.home + op.route.signals + 8 * i) & kPayloadMask) == kWriting &&
                 !(load_relaxed32(op.abandon) >> kDeadShift >> i % op.route.seats & 1);
    }
    written = __syncthreads_or(written);
  }
}
