// The scheduler: which queued operation a block works on next, and when it leaves.
#pragma once

#include "record.cuh"

// A block that may leave the GPU does so after this long without progress.
constexpr u32 kIdleNanoseconds = 200000;
// The same where its peers cannot run until it has left.
constexpr u32 kYieldNanoseconds = 15000;
constexpr u64 kNoKey = ~0ull;

enum Prospect : u32 { kStuck, kMovable, kHasTurn };

// For one thread. Whether a lane of a queued operation is worth a try. The record
// may be reused meanwhile, which costs at worst a try in vain.
__device__ __forceinline__ Prospect prospect_of(const Record &record, bool alarm) {
  const u64 unclaimed = load_acquire(address_of(&record.unclaimed));
  if (unclaimed == 0) return kStuck;
  const Op &op = record.op;
  if (alarm && is_abandoned(op)) return kMovable;
  if (record.contexts[0].phase == kUnoffered && record.unfinished == op.lanes) {
    return is_due(op) ? kMovable : kStuck;
  }
  const u64 row = record.row, tag = record.tag;
  const u32 seats = op.route.seats, leader = op.route.leader;
  const u64 grant = load_relaxed(row + 8 * seats);
  const Context context = record.contexts[__ffsll(unclaimed) - 1];
  const u32 borrowers = context.phase == kLending ? context.row : 0;
  u32 worst = 0;
  bool held_up = false;
#pragma unroll 4
  for (u32 seat = 0; seat < seats; seat++) {
    const u32 header = payload_of(load_relaxed(row + 8 * seat), tag);
    worst = max(worst, header);
    held_up |= holds_up(header, seat, borrowers);
  }
  if (held_up) return kStuck;
  if (offer_in(worst) < kOfferStaged) return kMovable;
  if (payload_of(grant, tag) != kAbsent) return kHasTurn;
  if (op.route.seat != leader) return kStuck;
  const u64 turn = load_relaxed(op.turn);
  u64 differences = 0;
#pragma unroll 4
  for (u32 seat = leader; seat < seats; seat++) {
    differences |= load_relaxed(op.freed + 8 * seat) ^ turn;
  }
  return differences == 0 ? kMovable : kStuck;
}

// For one thread. Lower goes first: what this launch waits for, then by priority. Among equals
// it is what has a turn, since others wait for that, and then the oldest. But a block leaves
// the eager operations to others until it has tried its share of them.
__device__ __forceinline__ u64 key_of(const Op &op, Prospect prospect, u64 awaited) {
  const u64 rank = op.ticket == awaited ? 1 : 2 + 127 - op.priority;
  const bool shared_out = offers_eager(op) && op.lanes == 1 && op.record % gridDim.x != blockIdx.x;
  const u64 tier = prospect == kHasTurn ? 0 : shared_out ? 2 : 1;
  return rank << 54 | tier << 52 | (op.ticket * kRecords + op.record) % (1ull << 52);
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
      const Prospect prospect = prospect_of(scheduler.records[index], alarm);
      if (prospect == kStuck) continue;
      const u64 key = key_of(scheduler.records[index].op, prospect, awaited);
      if (key > after) best = min(best, key);
    }
  }
  if (best != kNoKey) atomicMin(&block.note, best);
  __syncthreads();
  return block.note;
}

struct Mail {
  bool alarm;
  bool taken;   // An operation has been taken, and is in block.op.
  bool more;    // Others follow it.
  bool daemon;  // Is resident.
};

// Takes the next operation on the submission queue, if there is one.
__device__ __forceinline__ Mail read_mail(const Engine &engine) {
  constexpr u64 kAlarm = 1ull << 32, kSome = 1ull << 33, kMore = 1ull << 34, kDaemon = 1ull << 35;
  u32 *const taken = &engine.scheduler.taken;
  u64 news = 0;
  if (first_thread()) {
    const u32 next = load_relaxed32(address_of(taken));
    const u64 blocks = load_relaxed(address_of(&engine.scheduler.daemon_blocks));
    const u64 word = load_acquire(address_of(&engine.mailbox.submitted));
    const int waiting = int(u32(word) - next);
    news = next | (word >> 32 ? kAlarm : 0) | (waiting > 0 ? kSome : 0) |
           (waiting > 1 ? kMore : 0) | (blocks > 1 ? kDaemon : 0);
  }
  news = broadcast(news);

  const u32 next = u32(news);
  if (news & kSome) copy_words(&block.op, &engine.mailbox.submissions[next % kRecords], sizeof(Op));
  const bool won =
      __syncthreads_or(news & kSome && first_thread() && atomicCAS(taken, next, next + 1) == next);
  return {(news & kAlarm) != 0, won, (news & kMore) != 0, (news & kDaemon) != 0};
}

// Why a block is serving.
struct Goal {
  const Op *op;          // Null for the daemon.
  bool ends;             // Reached when op has ended,
  u64 row, tag;          // or, if row is not 0, when every seat has a header there.
  bool attempt = false;  // Its blocks serve and leave as the daemon's do.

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
// the goal. They, and all the daemon's blocks, leave when idle. An anchor that is alone in its
// launch stands back for a wide daemon, which serves everything until it leaves.
//
// The daemon also returns with an operation that it has taken, for its caller to start. During an
// alarm that is queued, since only the queue gives operations up.
__device__ __forceinline__ Mail serve(const Engine &engine, Goal goal, bool anchor) {
  const bool daemon = goal.op == nullptr;
  const u64 awaited = daemon ? 0 : goal.op->ticket;
  u64 tried = 0;  // Operations up to this key have had a try since the last progress.
  u32 idle_since = 0;
  for (bool first = true; !goal.reached(engine); first = false) {
    // Mail is a slow read, and a wait is often over without it.
    const Mail mail = anchor && (daemon || !first) ? read_mail(engine) : Mail{};
    if (mail.taken && daemon && !mail.alarm) return mail;
    if (mail.taken) {
      queue(engine, {block.op, block.op.first_tag, block.op.rows[0], 0}, 0, 0);
      __syncthreads();
    }
    const bool alarm = mail.alarm;
    if (alarm && goal.row != 0 && __syncthreads_or(first_thread() && is_abandoned(*goal.op))) break;

    u64 key = kNoKey;
    if (mail.taken) {
      key = block.op.record;
    } else if (!daemon && gridDim.x == 1 && mail.daemon && !alarm) {
      continue;
    } else if (anchor || daemon || goal.attempt) {
      key = search(engine.scheduler, tried, awaited, alarm);
    } else if (__syncthreads_or(first_thread() && prospect_of(engine.record(*goal.op), false))) {
      key = goal.op->record;
    }
    bool moved = false;
    if (key != kNoKey) {
      Record &record = engine.scheduler.records[key % kRecords];
      moved = resume(engine, record, anchor ? 0 : blockIdx.x, alarm, anchor);
      if (daemon && moved && too_narrow(engine, record)) break;
    }
    tried = moved || key == kNoKey ? 0 : key;

    // A block leaves only between passes over the queue, so each operation has had its try.
    const bool together = daemon || goal.attempt;
    const bool may_leave = together ? tried == 0 && !mail.taken : !anchor;
    bool leaves = false;
    if (first_thread()) {
      const u64 now = nanoseconds(), moved_at = address_of(&engine.scheduler.moved_at);
      const u32 idle = goal.attempt ? kYieldNanoseconds : kIdleNanoseconds;
      if (moved || first) idle_since = u32(now);
      if (moved && together) store_relaxed(moved_at, now);
      leaves = may_leave && u32(now) - idle_since > idle &&
               !(together && load_relaxed(moved_at) + idle > now);
    }
    if (__syncthreads_or(leaves)) break;
  }
  return {};
}
