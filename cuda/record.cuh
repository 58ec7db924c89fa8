// The life of an operation on one GPU: started by one launch, queued in its Record if
// it cannot finish there, resumed lane by lane by any block, and ended by the last.
#pragma once

#include "lane.cuh"

// The memory that all launches on a context share.
struct Engine {
  Scheduler &scheduler;
  Mailbox &mailbox;

  __device__ __forceinline__ Record &record(const Op &op) const {
    return scheduler.records[op.record];
  }

  // For one thread.
  __device__ __forceinline__ void count_preemption() const {
    store_relaxed(address_of(&mailbox.preemptions), atomicAdd(&scheduler.preemptions, 1ull) + 1);
  }
};

// For one thread.
__device__ __forceinline__ u64 replays_of(const Engine &engine, const Op &op) {
  const Record &record = engine.record(op);
  const u64 replays = load_relaxed(address_of(&record.replays));
  return load_relaxed(address_of(&record.replayed)) == op.ticket ? replays : 0;
}

// Gives a job, fresh from a launch, the tag and the row of the replay that is under way.
__device__ __forceinline__ void enter_replay(const Engine &engine, Job &job) {
  if (!(job.op.flags & kFlagCaptured)) return;
  const u64 replays = broadcast(first_thread() ? replays_of(engine, job.op) : 0);
  job.tag += replays;
  if (replays % 2) job.row = job.op.rows[1];
}

__device__ __forceinline__ Context fresh(u32 lane) {
  return {0, 0, 0, lane == 0 ? kUnoffered : kPushing};
}

// For one thread. Whether an operation may be offered.
__device__ __forceinline__ bool is_due(const Op &op) {
  if (op.after != 0 && load_acquire(op.after) < op.after_ticket) return false;
  if (op.flags & kFlagFirstInGraph && load_acquire(op.latest) != 0) return false;
  return load_relaxed32(op.spoiled) == 0;
}

// A store to host memory delays the end of a kernel by microseconds, so a blocking operation
// skips its report if another is right behind it. A buffered send has not heard its peer.
__device__ __forceinline__ bool may_skip_report(const Op &op) {
  return !(op.flags & (kFlagReport | kFlagCaptured | kFlagBuffered));
}

// For thread 0 of the block that fetched block.succeeded.
__device__ __forceinline__ bool skips_report(const Op &op) {
  if (!may_skip_report(op)) return false;
  u32 headers = 0;
  for (u32 seat = 0; seat < op.route.seats; seat++) headers |= block.row[seat];
  await_fetch();
  return !(headers & kUnattended) && block.succeeded[0] == op.ticket;
}

// Announces the end of a job. Once the host hears of it, the record may be reused.
__device__ __forceinline__ void end(const Engine &engine, const Job &job, bool queued,
                                    bool abandoned) {
  const Op &op = job.op;
  if (abandoned && op.flags & kFlagDirect) {
    if (first_thread()) store_relaxed32(address_of(&engine.record(op).finished), 0);
    withdraw(job);
  }
  if (queued) {
    // Packets pushed in vain must land before their credit is given back.
    if (first_thread()) fence_seats(op);
    __syncthreads();
  }
  if (!abandoned) release(job);
  wake(op, true);
  if (!queued && !(op.flags & (kFlagReport | kFlagCaptured | kFlagFollowed))) {
    // Whatever reads the output follows this launch on its stream.
    if (first_thread() && !skips_report(op)) job.report(kDone);
    return;
  }

  __syncthreads();
  if (!first_thread()) return;
  Record &record = engine.record(op);
  const bool captured = op.flags & kFlagCaptured;
  if (queued) {
    const u32 bit = 1u << op.record / kActiveWords;
    atomicAnd(&engine.scheduler.active[op.record % kActiveWords], ~bit);
  }
  if (captured) {
    store_relaxed(address_of(&record.replays), job.tag - op.first_tag + 1);
    store_relaxed(address_of(&record.replayed), op.ticket);
  }
  if (queued || op.flags & kFlagReport) {
    fence_seats(op);
  } else if (op.flags & kFlagFollowed) {
    fence_device();
  }
  if (queued || !skips_report(op))
    job.report(abandoned ? kAbandoned : captured ? kReplayed : kDone);
  if (queued && captured) fence_system();  // The next replay reports after this.
  atomicMax(&record.ended, op.ticket);
  if (queued && op.flags & kFlagFollowed)
    atomicCAS(reinterpret_cast<u64 *>(op.latest), op.ticket, 0ull);
  if (op.flags & kFlagReport) {
    const u32 place = atomicAdd(&engine.scheduler.completed, 1u);
    store_relaxed(address_of(&engine.mailbox.completions[place % kRecords]),
                  u64(place + 1) << 32 | (abandoned ? kCompletionAbandoned : 0) | op.record);
  }
}

// Hands a job to whichever block claims its lanes. The first `started` lanes have
// saved their contexts, or are among those `ended`.
__device__ __forceinline__ void queue(const Engine &engine, const Job &job, u32 started,
                                      u64 ended) {
  const Op &op = job.op;
  Record &record = engine.record(op);
  copy_words(&record.op, &op, sizeof(Op));
  if (threadIdx.x >= started && threadIdx.x < op.lanes) {
    record.contexts[threadIdx.x] = fresh(threadIdx.x);
  }
  __syncthreads();
  wake(op, false);
  if (!first_thread()) return;
  fence_device();  // For the contexts that other blocks saved.
  const u64 left = ((1ull << op.lanes) - 1) & ~ended;
  record.tag = job.tag;
  record.row = job.row;
  record.unfinished = __popcll(left);
  record.abandoned = 0;
  if ((op.flags & (kFlagFollowed | kFlagCaptured)) == kFlagFollowed) {
    atomicMax(reinterpret_cast<u64 *>(op.latest), op.ticket);
  }
  store_relaxed(address_of(&record.ended), op.ticket - 1);
  job.report(started == 0 || (!(ended & 1) && record.contexts[0].phase == kUnoffered) ? kHeld
                                                                                      : kQueued);
  atomicOr(&engine.scheduler.active[op.record % kActiveWords], 1u << op.record / kActiveWords);
  fence_device();
  atomicOr(&record.unclaimed, left);
  engine.count_preemption();
}

// Runs one lane of a new operation, without a claim. No block waits for another: this returns
// true in the last of the operation's `blocks` to leave, with the lanes that have ended. The last
// to begin takes lane 0, so that the header tells peers that none is still waiting for room.
__device__ __forceinline__ bool start(const Engine &engine, Job &job, u32 blocks, Reach reach,
                                      u32 budget, u64 &ended) {
  const Op &op = job.op;
  Record &record = engine.record(op);
  if (first_thread() && may_skip_report(op)) {
    fetch(block.succeeded, address_of(engine.mailbox.succeeded[op.record]));
  }
  const u32 lane =
      blocks == 1 ? 0
                  : blocks - 1 - broadcast(first_thread() ? atomicAdd(&record.arrivals, 1ull) : 0);
  Context context = fresh(lane);
  // Only a post follows another operation. It must not take a credit that it may not use.
  bool due = true;
  if (op.after != 0 || op.flags & kFlagFirstInGraph) {
    await_previous_kernel();
    due = __syncthreads_or(first_thread() && is_due(op));
  }
  const bool ragged = due && prepare(job, lane, context);
  await_previous_kernel();
  enter_replay(engine, job);
  if (first_thread()) {
    block.news_address = lane == 0 ? op.state : 0;
    block.news = job.state(kOffered);
  }
  if (due) advance(job, record, lane, ragged, context, budget, reach);

  ended = u64(context.phase == kEnded) << lane;
  if (!ended) {
    __syncthreads();
    if (first_thread()) {
      record.contexts[lane] = context;
      fence_device();
    }
  }
  if (blocks > 1) {
    __syncthreads();
    if (first_thread()) {
      if (op.flags & kFlagFollowed || reach == Reach::kEager) fence_device();
      block.note = atomicAdd(&record.starters, 1ull << kMaxLanes | ended);
    }
    __syncthreads();
    const u64 starters = block.note;
    if (starters >> kMaxLanes != blocks - 1) return false;
    if (first_thread()) {
      store_relaxed(address_of(&record.starters), 0);
      store_relaxed(address_of(&record.arrivals), 0);
    }
    ended |= starters & ((1ull << kMaxLanes) - 1);
  }
  return true;
}

__device__ __forceinline__ bool is_over(const Job &job, u64 ended) {
  return u32(__popcll(ended)) == job.op.lanes;
}

// For the last block of start. Ends the operation, or queues it.
__device__ __forceinline__ void settle(const Engine &engine, const Job &job, u32 blocks,
                                       u64 ended) {
  if (is_over(job, ended)) {
    end(engine, job, false, false);
  } else {
    queue(engine, job, blocks, ended);
  }
}

// For one thread. Whether the host has told this rank to give the operation up.
__device__ __forceinline__ bool is_abandoned(const Op &op) {
  return load_relaxed32(op.abandon) & (op.flags & kFlagCaptured ? kAbandonCaptured : kAbandonPlain);
}

constexpr u32 kNoLane = ~0u;

// For one thread. Claims one of the `wanted` lanes, the first at or after `preferred`.
__device__ __forceinline__ u32 claim(Record &record, u64 wanted, u32 preferred) {
  for (u64 free = load_relaxed(address_of(&record.unclaimed)) & wanted; free != 0;) {
    const u64 later = free >> preferred << preferred;
    const u32 lane = __ffsll(later != 0 ? later : free) - 1;
    free = atomicAnd(&record.unclaimed, ~(1ull << lane)) & wanted;
    if (free >> lane & 1) {
      fence_device();
      return lane;
    }
  }
  return kNoLane;
}

// Gives the unclaimed lanes of a queued operation one try each, but unless it sweeps, only until
// one stalls. Returns whether any moved.
__device__ __forceinline__ bool resume(const Engine &engine, Record &record, u32 preferred,
                                       bool alarm, bool sweeps) {
  bool moved = false;
  for (u64 wanted = ~0ull;;) {
    const u32 lane = broadcast(first_thread() ? claim(record, wanted, preferred) : 0);
    if (lane == kNoLane) return moved;
    wanted &= ~(1ull << lane);
    // Only a claim keeps the record from being reused, so it is read again each time.
    copy_words(&block.op, &record.op, sizeof(Op));
    Job job = {block.op, record.tag, record.row, 0};
    const Context saved = record.contexts[lane];
    const bool abandon = __syncthreads_or(alarm && first_thread() && is_abandoned(record.op));
    // The search may have been of the record's previous operation.
    const bool held =
        saved.phase == kUnoffered && !__syncthreads_or(first_thread() && is_due(block.op));
    Context context = abandon ? Context{0, 0, 0, kEnded} : saved;
    const bool stalled =
        !abandon && (held || !advance(job, record, lane, prepare(job, lane, context), context,
                                      Patience::kLeast, Reach::kQuantum));
    if (pun<u64>(context) != pun<u64>(saved)) {
      moved = true;
      wake(block.op, false);
    }
    __syncthreads();

    if (context.phase != kEnded) {
      if (first_thread()) {
        record.contexts[lane] = context;
        fence_device();
        atomicOr(&record.unclaimed, 1ull << lane);
        if (stalled) engine.count_preemption();
      }
      if (!stalled || !sweeps) return moved || !stalled;
      if (context.phase == kMatching) wanted &= 1;  // Only lane 0 can change that.
      continue;
    }
    u32 outcome = 0;  // For the last lane: 1, or 2 if any was abandoned.
    if (first_thread()) {
      if (abandon) {
        store_relaxed32(address_of(&record.abandoned), 1);
        store_relaxed32(block.op.spoiled, 1);
      }
      fence_device();
      if (atomicAdd(&record.unfinished, ~0u) == 1) {
        fence_device();
        outcome = 1 + load_relaxed32(address_of(&record.abandoned));
      }
    }
    outcome = broadcast(outcome);
    if (outcome != 0) {
      end(engine, job, true, outcome == 2);
      return true;
    }
  }
}
