// The scheduler: which queued operation a block works on next, and when it leaves.
#pragma once

#include "record.cuh"

// A block that may leave the GPU does so after this long without progress.
constexpr u32 kIdleNanoseconds = 200000;
constexpr u64 kNoKey = ~0ull;

// For one thread. Whether a lane of a queued operation is worth a try. The record
// may be reused meanwhile, which costs at worst a try in vain.
__device__ __forceinline__ bool can_move(const Record &record, bool alarm) {
  if (load_acquire(address_of(&record.unclaimed)) == 0) return false;
  const Op &op = record.op;
  if (alarm && is_abandoned(op)) return true;
  if (record.contexts[0].phase == kUnoffered && record.unfinished == op.lanes) return is_due(op);
  const u64 row = record.row, tag = record.tag;
  const u32 seats = op.route.seats, leader = op.route.leader;
  u32 worst = 0;
#pragma unroll 4
  for (u32 seat = 0; seat < seats; seat++) {
    worst = max(worst, payload_of(load_relaxed(row + 8 * seat), tag));
  }
  if (!is_final(worst)) return false;
  if (offer_in(worst) < kOfferDirect) return true;
  if (payload_of(load_relaxed(row + 8 * seats), tag) != kAbsent) return true;
  if (op.route.seat != leader) return false;
  const u64 turn = load_relaxed(op.turn);
  u64 differences = 0;
#pragma unroll 4
  for (u32 seat = leader; seat < seats; seat++) {
    differences |= load_relaxed(op.freed + 8 * seat) ^ turn;
  }
  return differences == 0;
}

// For one thread. Lower goes first: what this launch waits for, then by priority, then by age.
__device__ __forceinline__ u64 key_of(const Op &op, u64 awaited) {
  const u64 rank = op.ticket == awaited ? 1 : 2 + 127 - op.priority;
  return rank << 54 | (op.ticket * kRecords + op.record) % (1ull << 54);
}

// Returns the least key above `after` among the operations that can move.
__device__ __forceinline__ u64 search(const Scheduler &scheduler, u64 after, u64 awaited,
                                      bool alarm) {
  if (first_thread()) block.note = kNoKey;
  __syncthreads();
  u64 best = kNoKey;
  for (u32 word = threadIdx.x; word < kActiveWords; word += blockDim.x) {
    for (u32 bits = load_relaxed32(address_of(&scheduler.active[word])); bits; bits &= bits - 1) {
      const u32 index = (__ffs(bits) - 1) * kActiveWords + word;
      if (!can_move(scheduler.records[index], alarm)) continue;
      const u64 key = key_of(scheduler.records[index].op, awaited);
      if (key > after) best = min(best, key);
    }
  }
  if (best != kNoKey) atomicMin(&block.note, best);
  __syncthreads();
  return block.note;
}

// Queues the next operation on the submission queue, if there is one. Returns whether
// the alarm is raised.
__device__ __forceinline__ bool read_mail(const Engine &engine) {
  constexpr u64 kAlarm = 1ull << 32, kTaken = 1ull << 33;
  u64 news = 0;
  if (first_thread()) {
    u32 *taken = &engine.scheduler.taken;
    const u32 next = load_relaxed32(address_of(taken));
    const u64 word = load_acquire(address_of(&engine.mailbox.submitted));
    const bool won = int(u32(word) - next) > 0 && atomicCAS(taken, next, next + 1) == next;
    news = next | (word >> 32 ? kAlarm : 0) | (won ? kTaken : 0);
  }
  news = broadcast(news);

  if (news & kTaken) {
    copy_words(&block.op, &engine.mailbox.submissions[u32(news) % kRecords], sizeof(Op));
    __syncthreads();
    queue(engine, {block.op, block.op.first_tag, block.op.rows[0], 0}, 0, 0);
  }
  __syncthreads();
  return news & kAlarm;
}

// Why a block is serving.
struct Goal {
  const Op *op;  // Null for the daemon.
  bool ends;     // Reached when op has ended,
  u64 row, tag;  // or, if row is not 0, when every seat has a header there.

  __device__ __forceinline__ bool reached(const Engine &engine) const {
    if (op == nullptr) return false;
    if (ends && __syncthreads_or(first_thread() && load_acquire(address_of(
                                                       &engine.record(*op).ended)) >= op->ticket)) {
      return true;
    }
    return row != 0 &&
           __syncthreads_and(threadIdx.x >= op->route.seats ||
                             payload_of(load_relaxed(row + 8 * threadIdx.x), tag) != kAbsent);
  }
};

// Whether the daemon should leave, so that the host starts one as wide as the operation.
__device__ __forceinline__ bool too_narrow(const Engine &engine, const Record &record) {
  const u64 gone = address_of(&engine.scheduler.daemon_gone);
  return __syncthreads_or(first_thread() && load_relaxed(address_of(&record.unclaimed)) != 0 &&
                          record.op.lanes > gridDim.x - load_relaxed32(gone));
}

// Works on queued operations until the goal is reached. A launch has one anchor.
// If a stream waits for the launch, its anchor never leaves early and serves every
// operation, so no later launch is needed for progress. Its other blocks serve only
// the goal. They, and all the daemon's blocks, leave when idle.
__device__ __forceinline__ void serve(const Engine &engine, Goal goal, bool anchor) {
  const bool daemon = goal.op == nullptr;
  const u64 awaited = daemon ? 0 : goal.op->ticket;
  u64 tried = 0;  // Operations up to this key have had a try since the last progress.
  u32 idle_since = 0;
  for (bool first = true; !goal.reached(engine); first = false) {
    // Mail is a slow read, and a wait is often over without it.
    const bool alarm = anchor && (daemon || !first) && read_mail(engine);
    if (alarm && goal.row != 0 && __syncthreads_or(first_thread() && is_abandoned(*goal.op)))
      return;

    u64 key = kNoKey;
    if (anchor || daemon) {
      key = search(engine.scheduler, tried, awaited, alarm);
    } else if (__syncthreads_or(first_thread() && can_move(engine.record(*goal.op), false))) {
      key = goal.op->record;
    }
    bool moved = false;
    if (key != kNoKey) {
      Record &record = engine.scheduler.records[key % kRecords];
      moved = resume(engine, record, anchor ? 0 : blockIdx.x, alarm);
      if (daemon && moved && too_narrow(engine, record)) return;
    }
    tried = moved || key == kNoKey ? 0 : key;

    const u32 now = first_thread() ? u32(nanoseconds()) : 0;
    if (moved || first) idle_since = now;
    // A block leaves only between passes over the queue, so each operation has had its try.
    const bool may_leave = daemon ? tried == 0 : !anchor;
    if (__syncthreads_or(may_leave && now - idle_since > kIdleNanoseconds)) return;
  }
}
