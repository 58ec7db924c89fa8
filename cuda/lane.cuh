// Takes one lane of a job through its phases, until it ends or stalls.
#pragma once

#include "loan.cuh"
#include "pass.cuh"

// Context::phase. Lane 0 starts as kUnoffered and the others as kPushing. Nothing is
// written to the output before kRunning. Only the last lane of a direct pass is ever kLending, with
// the seats that it waits for in Context::row.
enum : u8 { kUnoffered, kPushing, kMatching, kRunning, kLending, kEnded };

// How far advance may go.
enum class Reach : u32 {
  kEnd,
  kEndBeside,  // The same, in a launch that has other operations.
  kQuantum,    // Stops after a while, so that a more urgent operation gets its chance.
  kEager,      // Stops short of any other pass.
};

constexpr u32 kQuantumNanoseconds = 200000;

// Does what needs neither the buffers nor a replay's tag and row, and so may overlap the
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
  if (offers && op.flags & kFlagDirect) send_lent(job);
  if (threadIdx.x < op.route.seats) block.row[threadIdx.x] = kAbsent;
  __syncthreads();
  if (offers && first_thread()) block.row[op.route.seat] = choose_offer(op);
  if (!(op.flags & kFlagDirect)) return locate_all(job, pass, lane, context.iteration);
  __syncthreads();
  return false;
}

// Makes this seat's header known in block.row, and to the peers if this lane offers.
__device__ __forceinline__ bool learn_offer(const Job &job, bool ragged, Context &context,
                                            Reach reach) {
  const u32 seat = job.op.route.seat;
  if (context.phase == kUnoffered) {
    if (job.op.flags & kFlagFerries) load_ferry(job.op, ragged);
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
__device__ __forceinline__ bool advance(Job &job, Record &record, u32 lane, bool ragged,
                                        Context &context, u32 budget, Reach reach) {
  const Op &op = job.op;
  Patience patience(budget);
  if (context.phase <= kPushing) {
    if (!learn_offer(job, ragged, context, reach)) return false;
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

  bool writes = op.flags & kFlagDirect && block.program.written && reach != Reach::kEager &&
                context.phase != kLending;
  if (writes) begin_writes(op);
  const bool matched = match(job, lane == 0, patience);
  const bool direct = matched && op.flags & kFlagDirect && job.turn == 0;
  if (writes && !direct && first_thread()) end_writes(op);
  if (!matched) return false;
  writes &= direct;
  if (direct) read_lent(job);
  if (op.reduction == kPremulSum) load_scales(op);
  // The next kernel's blocks cannot leave once admitted, so the operation must be sure to end
  // without more room. A seat that attends has had all its blocks begin, and one of them stays.
  // A seat with no moves would admit it while its peers' blocks still have everything to do.
  const bool admits =
      reach == Reach::kEnd && !(direct && block.program.operand_count == 0) && all_attend(job);
  if (job.turn == 0 && !direct) {
    if (admits) admit_next_kernel();
    if (context.phase == kMatching) context = {0, 0, block.program.early, kRunning};
    if (!run_eager(op, ragged, context, patience)) return false;
    context.phase = kEnded;
    return true;
  }

  if (context.phase == kMatching) context.phase = kRunning;
  if (reach == Reach::kEager) return false;
  patience.reward();  // The peers put an operation that has a turn first.
  const Pass &pass = direct ? op.first : op.staged;
  bool located = !op.first.program;
  if (!located) {
    if (!direct) load_program(pass);
    __syncthreads();
  }
  const u32 iterations = lane < pass.lanes ? pass.rounds + block.program.tail : 0;
  const u32 began = reach == Reach::kQuantum && first_thread() ? u32(nanoseconds()) : 0;
#pragma unroll 1
  for (; context.iteration < iterations; located = false) {
    if (admits && context.iteration + 1 >= pass.rounds) admit_next_kernel();
    if (!located) ragged = locate_all(job, pass, lane, context.iteration);
    if (!run_steps(job, pass, lane, ragged, context, patience)) return false;
    context.step = 0;
    if (++context.iteration == iterations) break;

    if (reach == Reach::kQuantum &&
        __syncthreads_or(first_thread() && u32(nanoseconds()) - began > kQuantumNanoseconds)) {
      if (writes && first_thread()) end_writes(op);
      return true;
    }
  }
  if (direct && (context.phase == kLending || finish_lane(job, &record.finished, writes))) {
    context.phase = kLending;
    context.row = peers_of(kWait);
    if (!await_borrowers(job, context.row, patience)) return false;
  }
  context.phase = kEnded;
  return true;
}
