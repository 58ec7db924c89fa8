// How the seats of a job agree on a pass, and give back what it used. The words
// are defined in gocore/arena, and docs/design.md has the argument.
#pragma once

#include "block.cuh"

__device__ __forceinline__ u32 offer_in(u32 header) { return header >> kOfferShift; }
__device__ __forceinline__ bool has_credit(u32 header) { return offer_in(header) < kOfferNothing; }
__device__ __forceinline__ bool is_final(u32 header) { return offer_in(header) < kOfferSoon; }

// The header orders nothing: packets carry their own flags, and staging has its signals.
__device__ __forceinline__ void send_header(const Job &job, u32 header) {
  const Route &route = job.op.route;
  if (spare_thread() < route.seats) {
    store_relaxed(job.at_seat(spare_thread(), job.row + 8 * route.seat), tagged(job.tag, header));
  }
}

// Where, in a row, the addresses of the seats' buffers begin. Each is complemented, so that no tag
// matches it: a pair's lie where a collective has its headers and its grant.
__device__ __forceinline__ u64 lent_words(const Job &job) {
  return job.row + 8 * (job.op.route.seats + kGrantWords);
}

// The header that the same threads send later publishes these.
__device__ __forceinline__ void send_lent(const Job &job) {
  const Route &route = job.op.route;
  const u32 seat = spare_thread();
  if (seat >= route.seats || (job.op.lent[0][seat] | job.op.lent[1][seat]) == 0) return;
  const u64 word = job.at_seat(seat, lent_words(job) + 8 * route.seat);
  store_relaxed(word, ~job.op.lent[0][seat]);
  store_relaxed(word + 8 * route.seats, ~job.op.lent[1][seat]);
  fence_seats(job.op);
}

// A barrier must follow, and then choose_offer.
__device__ __forceinline__ void read_acks(const Op &op) {
#pragma unroll 1
  for (u32 i = threadIdx.x; i < op.route.purse * op.route.seats; i += blockDim.x) {
    block.acks[i] =
        load_relaxed32(op.home + op.route.acks + 4 * (op.route.first_credit * op.route.seats + i));
  }
}

// For one thread. Takes a credit if it needs one whose last use every seat has acknowledged.
__device__ __forceinline__ u32 choose_offer(const Op &op) {
  if (op.flags & kFlagDirect) return kOfferDirect << kOfferShift;
  if (!op.first.program) return kOfferStaged << kOfferShift;
  if (!block.program.credit) return kOfferNothing << kOfferShift;
#pragma unroll 1
  for (u32 i = 0; i < op.route.purse; i++) {
    const u32 credit = op.route.first_credit + i, *acks = block.acks + i * op.route.seats;
    const u32 last = acks[0], use = (last + 1) & kUseMask;
    u32 differences = 0;
    for (u32 seat = 1; seat < op.route.seats; seat++) differences |= acks[seat] ^ last;
    if (differences == 0 &&
        atomicCAS(reinterpret_cast<u32 *>(op.uses) + credit, last, use) == last) {
      return credit << kOfferShift | use;
    }
  }
  return kOfferStaged << kOfferShift;
}

// Tells every seat that this one has arrived, and with what.
__device__ __forceinline__ void offer(const Job &job, u32 header) {
  const Route &route = job.op.route;
  if ((header & kUseMask) == 0 && has_credit(header)) {
    // Uses wrap, so once per lap a credit's buffers are wiped of the flags that would recur.
    const u32 start = route.inbox + (route.seat * route.credits + offer_in(header)) * route.buffer;
#pragma unroll 1
    for (u32 seat = route.leader; seat < route.seats; seat++) {
#pragma unroll 1
      for (u32 at = threadIdx.x * 16; at < route.buffer; at += blockDim.x * 16) {
        store_packets(job.arena(seat) + start + at, 0, 0, 0);
      }
    }
    fence_system();
    __syncthreads();
  }
  // What was pushed is harmless without a header, so only this waits for the check.
  if (spare_thread() < route.seats && !load_relaxed32(job.op.spoiled)) send_header(job, header);
}

// Refreshes block.row and returns this thread's entry. A barrier must follow, and
// one must separate the call from any earlier read of block.row.
__device__ __forceinline__ u32 poll_row(const Job &job) {
  if (threadIdx.x >= job.op.route.seats + kGrantWords) return 0;
  return block.row[threadIdx.x] = payload_of(load_acquire(job.row + 8 * threadIdx.x), job.tag);
}

__device__ __forceinline__ bool holds_staging(const Route &route, u32 seat) {
  return seat >= route.leader && seat < route.seats;
}

// At the leader, for a matched operation: grants it the next turn if every holder has
// freed the last. `freed` is this thread's seat's word.
__device__ __forceinline__ void try_grant(const Job &job, u64 freed) {
  const Route &route = job.op.route;
  if (threadIdx.x == route.leader) block.note = freed;
  __syncthreads();
  const u64 last = block.note;
  if (__syncthreads_or(holds_staging(route, threadIdx.x) && freed != last)) return;
  const bool won =
      first_thread() && atomicCAS(reinterpret_cast<u64 *>(job.op.turn), last, last + 1) == last;
  if (!__syncthreads_or(won) || threadIdx.x >= route.seats) return;
  const u64 grant = job.at_seat(threadIdx.x, job.row + 8 * route.seats);
  store_relaxed(grant, tagged(job.tag, (last + 1) & kPayloadMask));
  store_relaxed(grant + 8, tagged(job.tag, (last + 1) >> kPayloadBits & kPayloadMask));
}

// After a match of direct offers. A barrier must follow.
__device__ __forceinline__ void read_lent(const Job &job) {
  if (spare_thread() < 2 * job.op.route.seats) {
    block.lent[spare_thread()] = ~load_relaxed(lent_words(job) + 8 * spare_thread());
  }
}

// Waits until every seat has arrived and, if any needs the staged pass, for the turn. On success
// block.row holds the headers and job.turn says which. One lane per operation may grant.
__device__ __forceinline__ bool match(Job &job, bool may_grant, Patience &patience) {
  const Route &route = job.op.route;
  const bool is_header = threadIdx.x < route.seats;
  const bool grants = may_grant && route.seat == route.leader;
  for (;;) {
    // A seat frees its turn once its loads have returned, so this needs no acquire.
    const u64 freed = grants && is_header ? load_relaxed(job.op.freed + 8 * threadIdx.x) : 0;
    const u32 entry = poll_row(job);
    if (!__syncthreads_or(is_header && offer_in(entry) >= kOfferStaged)) return true;
    if (!__syncthreads_or(is_header && !is_final(entry))) {
      if (!__syncthreads_or(entry == kAbsent)) {
        job.turn = block.row[route.seats] | u64(block.row[route.seats + 1]) << kPayloadBits;
        return true;
      }
      // This cannot grant twice: the turn that it grants is not freed before this lane ends.
      if (grants) try_grant(job, freed);
    }
    if (patience.spent()) return false;
  }
}

// After a match.
__device__ __forceinline__ bool all_attend(const Job &job) {
  return !__syncthreads_or(threadIdx.x < job.op.route.seats &&
                           block.row[threadIdx.x] & kUnattended);
}

// Where ranks take turns on a GPU: lets the parked streams of the other seats, or of all, go on.
// A wake that is lost or early only costs time.
__device__ __forceinline__ void wake(const Op &op, bool self_too) {
  if (op.wakes[0] != 0 && threadIdx.x < op.route.seats &&
      (self_too || threadIdx.x != op.route.seat)) {
    store_relaxed(op.wakes[0] + threadIdx.x * op.wakes[1], 1);
  }
}

// Gives back the credits and the turn. Every lane has ended, so its loads have
// returned, and each of its signals has landed.
__device__ __forceinline__ void release(const Job &job) {
  const Route &route = job.op.route;
  if (threadIdx.x >= route.seats) return;
  const u32 header = block.row[threadIdx.x];
  if (has_credit(header)) {
    const u32 ack = offer_in(header) * route.seats + route.seat;
    store_relaxed32(job.arena(threadIdx.x) + route.acks + 4 * ack, header & kUseMask);
  }
  if (job.turn != 0 && threadIdx.x == route.leader && holds_staging(route, route.seat)) {
    store_relaxed(job.at_seat(route.leader, job.op.freed + 8 * route.seat), job.turn);
  }
}
