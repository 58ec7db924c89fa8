// Runs one lane of block.op from a saved Context, until it ends or stalls.
#pragma once

#include "handshake.cuh"
#include "move.cuh"

// Context::phase.
enum : u8 { kUnoffered, kPushing, kMatching, kRunning, kEnded };

// How far advance may go.
enum class Reach : u8 {
  kEnd,
  kQuantum,  // Stops after a while, so that a more urgent operation gets its chance.
  kEager,    // Stops short of a staged pass.
};

struct Progress {
  Context context;
  bool stalled;
};

constexpr u32 kQuantumNanoseconds = 200000;

// For one thread.
__device__ __forceinline__ Span locate(const Pass &pass, Operand operand, bool target, u32 lane,
                                       u32 round) {
  const Op &op = block.op;
  const Route &route = op.route;
  const u64 at = (u64(round) * op.lanes + lane) * pass.chunk;
  if (operand.space == kStage) {
    const u32 half = (lane * block.program.cells + operand.index) * 2 + round % 2;
    return {arena_of(operand.seat) + route.stage + half * pass.chunk, pass.chunk, 0};
  }
  if (operand.space == kInbox) {
    const u32 sender = target ? route.seat : operand.seat, header = block.row[sender];
    const u32 cell = operand.index ? route.buffer / block.program.cells * operand.index : 0;
    return {inbox_at(target ? operand.seat : route.seat, sender, header) + cell + 2 * at,
            pass.chunk, kPacketMark | (header & kUseMask)};
  }
  Extent piece = {operand.index * pass.piece, pass.piece};
  if (op.extents) piece = block.extents[operand.space * route.seats + operand.index];
  const u64 start = piece.offset + at, end = min(piece.offset + piece.bytes, pass.total);
  return {(operand.space == kInput ? op.input : op.output) + start,
          start < end ? u32(min(end - start, u64(pass.chunk))) : 0,
          op.flags & kFlagStreaming ? kStreamingMark : 0};
}

__device__ __forceinline__ bool move(const Pass &pass, const Step &step, u32 lane, u32 round,
                                     Context &context, Patience &patience) {
  bool awkward = false;
  if (threadIdx.x < step.count) {
    const bool target =
        step.action == kCopy ? threadIdx.x % 2 : threadIdx.x >= block.op.route.seats;
    const Span span =
        locate(pass, block.program.operands[step.first + threadIdx.x], target, lane, round);
    block.spans[threadIdx.x] = span;
    awkward = span.mark & kPacketMark || (span.address | span.bytes) % kUnit;
  }
  const bool wide = !__syncthreads_or(awkward);
  if (wide && step.action == kCopy) {
    copy_wide(step.count / 2, pass.chunk);
    return true;
  }
  do {
    const u32 row = step.action == kCopy ? copy_general(step.count / 2, pass.chunk, context.row)
                                         : reduce(step.count, context.row, wide);
    if (row == kAllRows) return true;
    context.row = row;
  } while (!patience.spent());
  return false;
}

// The barrier that ends each step, this fence and the waiter's acquire together
// order all of this block's earlier accesses before the peer's later ones.
__device__ __forceinline__ void signal(const Step &step, u32 lane, u32 count) {
  const Route &route = block.op.route;
  if (threadIdx.x < route.seats && step.peers >> threadIdx.x & 1) {
    fence_system();
    store_relaxed(arena_of(threadIdx.x) + route.signals + 8 * (lane * route.seats + route.seat),
                  tagged(block.turn, count));
  }
}

__device__ __forceinline__ bool wait(const Step &step, u32 lane, u32 count, Patience &patience) {
  const Route &route = block.op.route;
  const bool polls = threadIdx.x < route.seats && step.peers >> threadIdx.x & 1;
  const u64 word = arena_of(route.seat) + route.signals + 8 * (lane * route.seats + threadIdx.x);
  do {
    const u32 seen = polls ? payload_of(load_acquire(word), block.turn) : count;
    if (__syncthreads_and(seen != kAbsent && seen >= count)) return true;
  } while (!patience.spent());
  return false;
}

// Runs the steps of one iteration that are left before `end`.
__device__ __forceinline__ bool run_steps(const Pass &pass, u32 end, u32 lane, Context &context,
                                          Patience &patience) {
  for (; context.step < end; context.step++) {
    const Step step = block.program.steps[context.step];
    const int round = int(context.iteration) - step.lag, rounds = int(pass.rounds) + step.extra;
    if (round < 0 || round >= rounds) continue;
    const bool last = round == rounds - 1;
    if (step.action == kSignal) {
      signal(step, lane, last ? kLastSignal : context.iteration + 1);
    } else if (step.action == kWait) {
      if (!wait(step, lane, last ? kLastSignal : context.iteration, patience)) return false;
    } else {
      if (!move(pass, step, lane, round, context, patience)) return false;
      context.row = 0;
      __syncthreads();
    }
    patience.reward();
  }
  return true;
}

// Starts to load what the lane needs first. None of it changes while the operation lasts.
__device__ __forceinline__ void load_plan() {
  const Op &op = block.op;
  const Pass &pass = op.eager.program ? op.eager : op.staged;
  copy_words(&block.program, reinterpret_cast<const void *>(pass.program), pass.program_bytes);
  if (op.extents) {
    copy_words(block.extents, reinterpret_cast<const void *>(op.extents),
               2 * op.route.seats * sizeof(Extent));
  }
  if (first_thread()) block.turn = 0;
}

// Makes this seat's own header known, in block.row.
__device__ __forceinline__ bool learn_offer(Context &context, Patience &patience, Reach reach) {
  if (context.phase == kUnoffered) {
    offer();
    if (reach != Reach::kQuantum && first_thread()) report_phase(kOffered);  // Else it is queued.
    context.phase = kPushing;
    return true;
  }
  while (__syncthreads_or(!is_final(poll_row()) && threadIdx.x == block.op.route.seat)) {
    if (patience.spent()) return false;
  }
  return true;
}

// Matches, and loads what the agreed pass needs.
__device__ __forceinline__ bool learn_pass(u32 lane, Context &context, Patience &patience) {
  const Op &op = block.op;
  if (!match(lane == 0, patience)) return false;
  if (block.turn != 0 && op.eager.program) {
    copy_words(&block.program, reinterpret_cast<const void *>(op.staged.program),
               op.staged.program_bytes);
    __syncthreads();
  }
  if (op.reduction == kPremulSum) {
    if (threadIdx.x < op.route.seats) {
      const Place *place = reinterpret_cast<Place *>(op.places + threadIdx.x * u64(kPlaceStride));
      block.scales[threadIdx.x] = pun<double>(load_relaxed(address_of(&place->scale)));
    }
    __syncthreads();
  }
  if (context.phase == kMatching) {
    context = {0, 0, block.turn != 0 ? u8(0) : block.program.early, kRunning};
  }
  return true;
}

// The caller owns the lane and has called load_plan. Lane 0 starts as kUnoffered
// and the others as kPushing. Nothing is written to the output before kRunning.
__device__ __forceinline__ Progress advance(u32 lane, Context context, u32 budget, Reach reach) {
  const Op &op = block.op;
  Patience patience(budget);
  if (context.phase <= kPushing) {
    if (!learn_offer(context, patience, reach)) return {context, true};
    if (!has_credit(block.row[op.route.seat])) context.phase = kMatching;
    __syncthreads();
  }
  // One loop serves the early steps and the rest, so that there is one copy of the code.
  bool matched = false;
  u32 began = 0;
  while (true) {
    const bool early = context.phase == kPushing;
    if (!early && !matched) {
      if (!learn_pass(lane, context, patience)) return {context, true};
      if (reach == Reach::kEager && block.turn != 0) return {context, true};
      if (reach == Reach::kEnd && block.turn == 0) admit_next_kernel();
      matched = true;
    }
    const Pass &pass = block.turn != 0 ? op.staged : op.eager;
    const u32 end = early ? block.program.early : block.program.length;
    if (!run_steps(pass, end, lane, context, patience)) return {context, true};
    if (early && !(op.flags & kFlagBuffered)) {
      context.phase = kMatching;
      continue;
    }
    context.step = 0;
    if (++context.iteration == pass.rounds + block.program.tail) {
      context.phase = kEnded;
      return {context, false};
    }
    if (reach == Reach::kQuantum) {
      const u32 now = first_thread() ? u32(nanoseconds()) : 0;
      if (began == 0) began = now;
      if (__syncthreads_or(now - began > kQuantumNanoseconds)) return {context, false};
    }
  }
}
