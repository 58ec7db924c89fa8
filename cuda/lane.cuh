// Takes one lane of a job through its phases, until it ends or stalls.
#pragma once

#include "pass.cuh"

// Context::phase. Lane 0 starts as kUnoffered and the others as kPushing. Nothing is
// written to the output before kRunning.
enum : u8 { kUnoffered, kPushing, kMatching, kRunning, kEnded };

// How far advance may go.
enum class Reach : u32 {
  kEnd,
  kEndBeside,  // The same, in a launch that has other operations.
  kQuantum,    // Stops after a while, so that a more urgent operation gets its chance.
  kEager,      // Stops short of a pass that needs a turn.
};

constexpr u32 kQuantumNanoseconds = 200000;

// Does what needs neither the buffers nor the job's tag and row, and so may overlap the
// previous kernel. Returns whether the spans are ragged.
__device__ __forceinline__ bool prepare(const Job &job, u32 lane, const Context &context) {
  const Op &op = job.op;
  const Pass &pass = op.first.program ? op.first : op.staged;
  const bool offers = context.phase == kUnoffered;
  load_program(pass);
  if (op.extents) {
    copy_words(block.extents, reinterpret_cast<const void *>(op.extents),
               2 * op.route.seats * sizeof(Extent));
  }
  if (offers && offers_eager(op)) read_acks(op);
  if (threadIdx.x < op.route.seats) block.row[threadIdx.x] = kAbsent;
  __syncthreads();
  if (offers && first_thread()) block.row[op.route.seat] = choose_offer(op);
  if (!(op.flags & kFlagDirect)) return locate_all(job, pass, lane, context.iteration);
  __syncthreads();
  return false;
}

// Makes this seat's header known in block.row, and to the peers if this lane offers.
__device__ __forceinline__ bool learn_offer(const Job &job, Context &context, Reach reach) {
  const u32 seat = job.op.route.seat;
  if (context.phase == kUnoffered) {
    offer(job, block.row[seat] | (reach == Reach::kEnd ? 0 : kUnattended));
  } else if (offers_eager(job.op)) {
    Patience patience(reach == Reach::kQuantum ? Patience::kLeast : Patience::kStalled);
    while (__syncthreads_or(!is_final(poll_row(job)) && threadIdx.x == seat)) {
      if (patience.spent()) return false;
    }
  }
  return true;
}

__device__ __forceinline__ void load_scales(const Op &op) {
  if (threadIdx.x < op.route.seats) {
    const u64 place = op.state + (u64(threadIdx.x) - op.route.seat) * kPlaceStride;
    const u64 scale = address_of(&reinterpret_cast<const Place *>(place)->scale);
    block.scales[threadIdx.x] = pun<double>(load_relaxed(scale));
  }
  __syncthreads();
}

// The caller owns the lane and has called prepare. Returns false if the lane stalled.
__device__ __forceinline__ bool advance(Job &job, u32 lane, bool ragged, Context &context,
                                        u32 budget, Reach reach) {
  const Op &op = job.op;
  Patience patience(budget);
  if (context.phase <= kPushing) {
    if (!learn_offer(job, context, reach)) return false;
    if (reach == Reach::kQuantum && context.phase == kUnoffered && first_thread())
      job.report(kQueued);
    context.phase = kMatching;
    if (has_credit(block.row[op.route.seat])) {
      push(op, ragged);
      if (op.flags & kFlagBuffered) context.phase = kEnded;
    }
    __syncthreads();
    if (context.phase == kEnded) return true;
  }

  if (!match(job, lane == 0, patience)) return false;
  if (op.reduction == kPremulSum) load_scales(op);
  // The next kernel's blocks cannot leave once admitted, so the operation must be sure to end
  // without more room. A seat that attends has had all its blocks begin, and one of them stays.
  if (reach == Reach::kEnd && op.flags & kFlagBrief && all_attend(job)) admit_next_kernel();
  if (job.turn == 0) {
    if (context.phase == kMatching) context = {0, 0, block.program.early, kRunning};
    if (!run_eager(op, ragged, context, patience)) return false;
    context.phase = kEnded;
    return true;
  }

  context.phase = kRunning;
  if (reach == Reach::kEager) return false;
  patience.reward();  // The peers put an operation that has a turn first.
  const bool direct = all_offer_direct(job);
  const Pass &pass = direct ? op.first : op.staged;
  bool located = !op.first.program;
  if (!located && !direct) {
    load_program(pass);
    __syncthreads();
  }
  const u32 iterations = lane < pass.lanes ? pass.rounds + block.program.tail : 0;
  // Such a program's writes are its first step, and a lane that is past it is in its last wait.
  const bool writes =
      direct && block.program.written && context.step == 0 && context.iteration < iterations;
  if (writes && !begin_writes(job, lane)) return false;
  const u32 began = reach == Reach::kQuantum && first_thread() ? u32(nanoseconds()) : 0;
#pragma unroll 1
  for (; context.iteration < iterations; located = false) {
    if (!located) ragged = locate_all(job, pass, lane, context.iteration);
    if (!run_in_turn(job, pass, lane, ragged, context, patience)) return false;
    context.step = 0;
    if (++context.iteration == iterations) break;

    if (reach == Reach::kQuantum &&
        __syncthreads_or(first_thread() && u32(nanoseconds()) - began > kQuantumNanoseconds)) {
      if (writes) end_writes(job, lane);
      return true;
    }
  }
  if (direct && !offers_stand(job)) return false;
  context.phase = kEnded;
  return true;
}
