// How the seats of block.op agree on a pass, and give back what it used. The words
// are defined in gocore/arena, and docs/design.md has the argument.
#pragma once

#include "block.cuh"

__device__ __forceinline__ u32 offer_in(u32 header) { return header >> kUseBits; }
__device__ __forceinline__ bool has_credit(u32 header) { return offer_in(header) < kOfferNothing; }
__device__ __forceinline__ bool is_final(u32 header) { return offer_in(header) < kOfferSoon; }

// For one thread. Returns where `sender` pushes for `receiver` under the credit in its header.
__device__ __forceinline__ u64 inbox_at(u32 receiver, u32 sender, u32 header) {
  const Route &route = block.op.route;
  return arena_of(receiver) + route.inbox +
         (sender * route.credits + offer_in(header)) * route.buffer;
}

__device__ __forceinline__ void send_header(u32 header) {
  const Op &op = block.op;
  if (threadIdx.x < op.route.seats) {
    store_relaxed(at_seat(threadIdx.x, op.rows[0] + 8 * op.route.seat), tagged(op.tag, header));
  }
}

// For one thread. A credit is free once every seat has acknowledged its last use.
__device__ __forceinline__ u32 take_credit() {
  const Route &route = block.op.route;
  for (u32 credit = 0; credit < route.credits; credit++) {
    const u32 *acks = block.acks + credit * route.seats;
    const u32 last = acks[0], use = (last + 1) & kUseMask;
    u32 differences = 0;
    for (u32 seat = 1; seat < route.seats; seat++) differences |= acks[seat] ^ last;
    if (differences == 0 &&
        atomicCAS(reinterpret_cast<u32 *>(block.op.uses) + credit, last, use) == last) {
      return credit << kUseBits | use;
    }
  }
  return kOfferStaged << kUseBits;
}

// Uses wrap, so once per lap a credit's buffers are wiped of the flags that would recur.
__device__ __forceinline__ void wipe_inboxes(u32 header) {
  const Route &route = block.op.route;
  for (u32 seat = 0; seat < route.seats; seat++) {
    if (seat == route.seat) continue;
    for (u32 at = threadIdx.x * sizeof(Unit); at < route.buffer; at += blockDim.x * sizeof(Unit)) {
      store_packets(inbox_at(seat, route.seat, header) + at, 0, 0, 0);
    }
  }
  fence_system();
  __syncthreads();
}

// Tells every seat that this one has arrived, and with what. The header orders
// nothing: packets carry their own flags, and staging has its signals.
__device__ __forceinline__ void offer() {
  const Op &op = block.op;
  const Route &route = op.route;
  if (op.eager.program) {
    for (u32 i = threadIdx.x; i < u32(route.credits * route.seats); i += blockDim.x) {
      block.acks[i] = load_relaxed32(arena_of(route.seat) + route.acks + 4 * i);
    }
  }
  if (threadIdx.x < route.seats) block.row[threadIdx.x] = kAbsent;
  __syncthreads();
  if (first_thread()) {
    block.row[route.seat] = !op.eager.program      ? kOfferStaged << kUseBits
                            : block.program.credit ? take_credit()
                                                   : kOfferNothing << kUseBits;
  }
  __syncthreads();
  const u32 header = block.row[route.seat];
  if (has_credit(header) && (header & kUseMask) == 0) wipe_inboxes(header);
  send_header(header);
}

// Refreshes block.row and returns this thread's entry. A barrier must follow, and
// one must separate the call from any earlier read of block.row.
__device__ __forceinline__ u32 poll_row() {
  const Op &op = block.op;
  if (threadIdx.x >= op.route.seats + kGrantWords) return 0;
  return block.row[threadIdx.x] = payload_of(load_acquire(op.rows[0] + 8 * threadIdx.x), op.tag);
}

// At the leader, for a matched operation: grants it the next turn if the staging is free.
__device__ __forceinline__ void try_grant() {
  const Op &op = block.op;
  const Route &route = op.route;
  const bool holder = threadIdx.x >= route.leader && threadIdx.x < route.seats;
  const u64 freed = holder ? load_acquire(op.freed + 8 * threadIdx.x) : 0;
  if (threadIdx.x == route.leader) block.note = freed;
  __syncthreads();
  const u64 last = block.note;
  if (__syncthreads_or(holder && freed != last)) return;
  const bool won =
      first_thread() && atomicCAS(reinterpret_cast<u64 *>(op.turn), last, last + 1) == last;
  if (!__syncthreads_or(won) || threadIdx.x >= route.seats) return;
  const u64 grant = at_seat(threadIdx.x, op.rows[0] + 8 * route.seats);
  store_relaxed(grant, tagged(op.tag, (last + 1) & kPayloadMask));
  store_relaxed(grant + 8, tagged(op.tag, (last + 1) >> kPayloadBits & kPayloadMask));
}

// Waits until every seat has arrived and, unless all can go eagerly, for the turn.
// On success block.row and block.turn say which. One lane per operation may grant.
__device__ __forceinline__ bool match(bool may_grant, Patience &patience) {
  const Route &route = block.op.route;
  const bool is_header = threadIdx.x < route.seats;
  do {
    const u32 entry = poll_row();
    if (__syncthreads_or(is_header && !is_final(entry))) continue;
    if (!__syncthreads_or(is_header && offer_in(entry) == kOfferStaged)) return true;
    if (!__syncthreads_or(entry == kAbsent)) {
      if (first_thread()) {
        block.turn = block.row[route.seats] | u64(block.row[route.seats + 1]) << kPayloadBits;
      }
      __syncthreads();
      return true;
    }
    // This cannot grant twice: the turn that it grants is not freed before this lane ends.
    if (may_grant && route.seat == route.leader) try_grant();
  } while (!patience.spent());
  return false;
}

// Gives back the credits and the turn. Every lane has ended, so its loads have
// returned, and a peer has waited for each of its signals.
__device__ __forceinline__ void release() {
  const Op &op = block.op;
  const Route &route = op.route;
  if (threadIdx.x < route.seats && has_credit(block.row[threadIdx.x])) {
    const u32 header = block.row[threadIdx.x];
    const u32 ack = offer_in(header) * route.seats + route.seat;
    store_relaxed32(arena_of(threadIdx.x) + route.acks + 4 * ack, header & kUseMask);
  }
  if (first_thread() && block.turn != 0 && route.seat >= route.leader) {
    store_relaxed(at_seat(route.leader, op.freed + 8 * route.seat), block.turn);
  }
}
