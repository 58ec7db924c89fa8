// The life of an operation on one GPU: started by one launch, queued in its Record if
// it cannot finish there, resumed lane by lane by any block, and ended by the last.
#pragma once

#include "lane.cuh"

__device__ __forceinline__ Record &record_of(const Op &op) {
  return block.scheduler->records[op.record];
}

// For one thread.
__device__ __forceinline__ void count_preemption() {
  const u64 count = atomicAdd(&block.scheduler->preemptions, 1ull) + 1;
  store_relaxed(address_of(&block.mailbox->preemptions), count);
}

// For one thread.
__device__ __forceinline__ u64 replays_of(const Op &op) {
  const Record &record = record_of(op);
  const u64 replays = load_relaxed(address_of(&record.replays));
  return load_relaxed(address_of(&record.replayed)) == op.ticket ? replays : 0;
}

// Gives block.op, fresh from a launch, the tag and the row of the replay that is under way.
__device__ __forceinline__ void enter_replay() {
  Op &op = block.op;
  if (!(op.flags & kFlagCaptured)) return;
  if (first_thread()) {
    const u64 replays = replays_of(op);
    op.tag += replays;
    op.rows[0] = op.rows[replays % 2];
  }
  __syncthreads();
}

__device__ __forceinline__ Context fresh(u32 lane) {
  return {0, 0, 0, lane == 0 ? kUnoffered : kPushing};
}

// Announces the end of block.op. Once the host hears of it, the record may be reused.
__device__ __forceinline__ void end(bool queued, bool abandoned) {
  const Op &op = block.op;
  Record &record = record_of(op);
  // Otherwise whatever reads the output follows this launch on its stream.
  const bool watched = queued || op.flags & kFlagReport;
  if (queued) {
    // Packets pushed in vain must land before their credit is given back.
    if (first_thread()) fence_system();
    __syncthreads();
  }
  if (!abandoned) release();
  if (watched) __syncthreads();
  if (!first_thread()) return;
  if (queued) {
    atomicAnd(&block.scheduler->active[op.record % kActiveWords],
              ~(1u << op.record / kActiveWords));
  }
  if (op.flags & kFlagCaptured) {
    store_relaxed(address_of(&record.replays), replays_of(op) + 1);
    store_relaxed(address_of(&record.replayed), op.ticket);
  }
  if (watched) fence_system();
  report_phase(abandoned ? kAbandoned : op.flags & kFlagCaptured ? kReplayed : kDone);
  if (queued && op.flags & kFlagCaptured) fence_system();  // The next replay reports after this.
  atomicMax(&record.ended, op.ticket);
  if (op.flags & kFlagReport) {
    const u32 place = atomicAdd(&block.scheduler->completed, 1u);
    store_relaxed(address_of(&block.mailbox->completions[place % kRecords]),
                  u64(place + 1) << 32 | (abandoned ? kCompletionAbandoned : 0) | op.record);
  }
}

// Hands block.op to whichever block claims its lanes. The first `started` lanes have
// saved their contexts, or are among those `ended`.
__device__ __forceinline__ void queue(u32 started, u64 ended) {
  const Op &op = block.op;
  Record &record = record_of(op);
  copy_words(&record.op, &op, sizeof(Op));
  if (threadIdx.x >= started && threadIdx.x < op.lanes) {
    record.contexts[threadIdx.x] = fresh(threadIdx.x);
  }
  __syncthreads();
  if (!first_thread()) return;
  const u64 left = ((1ull << op.lanes) - 1) & ~ended;
  record.unfinished = __popcll(left);
  record.abandoned = 0;
  store_relaxed(address_of(&record.ended), op.ticket - 1);
  report_phase(kQueued);
  atomicOr(&block.scheduler->active[op.record % kActiveWords], 1u << op.record / kActiveWords);
  fence_device();
  atomicOr(&record.unclaimed, left);
  count_preemption();
}

// Runs one lane of a new operation, as one of `blocks` that each take a lane without a
// claim. None waits for another: the last to leave ends the operation or queues it,
// and returns true if it queued it.
__device__ __forceinline__ bool start(u32 lane, u32 blocks, u32 budget, Reach reach) {
  const Op &op = block.op;
  Record &record = record_of(op);
  const Context context = advance(lane, fresh(lane), budget, reach).context;
  u64 ended = u64(context.phase == kEnded) << lane;
  if (!ended && first_thread()) record.contexts[lane] = context;
  if (blocks > 1) {
    u64 starters = 0;
    if (first_thread()) {
      fence_device();
      starters = atomicAdd(&record.starters, 1ull << kMaxLanes | ended);
    }
    starters = broadcast(starters);
    if (starters >> kMaxLanes != blocks - 1) return false;
    if (first_thread()) store_relaxed(address_of(&record.starters), 0);
    ended |= starters & ((1ull << kMaxLanes) - 1);
  }
  if (u32(__popcll(ended)) == op.lanes) {
    end(false, false);
    return false;
  }
  queue(blocks, ended);
  return true;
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

// Gives each unclaimed lane of a queued operation one try. Returns whether any moved.
__device__ __forceinline__ bool resume(Record &record, u32 preferred, bool alarm) {
  bool moved = false;
  for (u64 wanted = ~0ull;;) {
    const u32 lane = broadcast(first_thread() ? claim(record, wanted, preferred) : 0);
    if (lane == kNoLane) return moved;
    wanted &= ~(1ull << lane);
    // Only a claim keeps the record from being reused, so it is read again each time.
    copy_words(&block.op, &record.op, sizeof(Op));
    const Context saved = record.contexts[lane];
    const bool abandon = __syncthreads_or(alarm && first_thread() && is_abandoned(record.op));
    Progress progress = {{0, 0, 0, kEnded}, false};
    if (!abandon) {
      load_plan();
      progress = advance(lane, saved, Patience::kLeast, Reach::kQuantum);
    }
    const Context context = progress.context;
    moved |= pun<u64>(context) != pun<u64>(saved);
    __syncthreads();

    if (context.phase != kEnded) {
      if (first_thread()) {
        record.contexts[lane] = context;
        fence_device();
        atomicOr(&record.unclaimed, 1ull << lane);
        if (progress.stalled) count_preemption();
      }
      if (!progress.stalled) return true;
      if (context.phase == kMatching) wanted &= 1;  // Only lane 0 can change that.
      continue;
    }
    u32 outcome = 0;  // For the last lane: 1, or 2 if any was abandoned.
    if (first_thread()) {
      if (abandon) store_relaxed32(address_of(&record.abandoned), 1);
      fence_device();
      if (atomicAdd(&record.unfinished, ~0u) == 1) {
        fence_device();
        outcome = 1 + load_relaxed32(address_of(&record.abandoned));
      }
    }
    outcome = broadcast(outcome);
    if (outcome != 0) {
      end(true, outcome == 2);
      return true;
    }
  }
}
