// Runs the steps of a pass, for one lane, from a saved Context. Each function
// returns false if it stalls.
#pragma once

#include "handshake.cuh"
#include "move.cuh"

// Starts to load a program. A barrier must follow.
__device__ __forceinline__ void load_program(const Pass &pass) {
  copy_words(&block.program, reinterpret_cast<const void *>(pass.program), pass.program_bytes);
}

// For one thread.
__device__ __forceinline__ Span locate(const Job &job, const Pass &pass, Operand operand, u32 lane,
                                       u32 round) {
  const Op &op = job.op;
  const Route &route = op.route;
  if (operand.space == kStage) {
    const u32 half = (lane * block.program.cells + operand.index) * 2 + round % 2;
    return {job.arena(operand.seat) + route.stage + half * pass.chunk, pass.chunk, 0};
  }
  const u64 at = (u64(round) * pass.lanes + lane) * pass.chunk;
  if (operand.space == kInbox) {
    const bool target = operand.use & kUseTarget;
    const u32 sender = target ? route.seat : operand.seat;
    const u32 cell = operand.index ? route.buffer / block.program.cells * operand.index : 0;
    const u32 buffer = route.inbox + sender * route.credits * route.buffer;
    return {job.arena(target ? operand.seat : route.seat) + buffer + cell + 2 * at, pass.chunk,
            kPacketMark | sender};
  }
  Extent piece = {operand.index * pass.piece, pass.piece};
  if (op.extents) piece = block.extents[operand.space * route.seats + operand.index];
  const u64 start = piece.offset + at, end = min(piece.offset + piece.bytes, pass.total);
  u64 buffer = operand.space == kInput ? op.input : op.output;
  if (operand.space >= kRemote)
    buffer = block.lent[(operand.space - kRemote) * route.seats + operand.seat];
  return {buffer + start, start < end ? u32(min(end - start, u64(pass.chunk))) : 0,
          op.flags & kFlagStreaming ? kStreamingMark : 0};
}

// Fills block.spans for an iteration. Returns whether any is misaligned or ends within a Unit.
__device__ __forceinline__ bool locate_all(const Job &job, const Pass &pass, u32 lane,
                                           u32 iteration) {
  bool ragged = false;
#pragma unroll 1
  for (u32 i = spare_thread(); i < block.program.operand_count; i += blockDim.x) {
    const Operand operand = block.program.operands[i];
    const u32 lag = operand.use % kUseTarget;
    if (iteration < lag) continue;
    const Span span = locate(job, pass, operand, lane, iteration - lag);
    block.spans[i] = span;
    ragged |= span.bytes != 0 && (u32(span.address) | span.bytes) % kUnit != 0;
  }
  return __syncthreads_or(ragged);
}

__device__ __forceinline__ Move move_of(const Op &op, const Pass &pass, const Step &step) {
  return {step.first, step.count,   pass.chunk, op.route.buffer, op.route.seat, op.route.seats,
          op.type,    op.reduction, false};
}

// A Spread is done as a sum of one source, which leaves every bit as it is.
__device__ __forceinline__ Move spread_of(const Pass &pass, const Step &step) {
  return {step.first, step.count, pass.chunk, 0, 0, 1, kFloat32, kSum, true};
}

// The early step, which cannot stall.
__device__ __forceinline__ void push(const Op &op, bool ragged) {
  const Move move = move_of(op, op.first, block.program.steps[0]);
  if (ragged) {
    move_any_rows(move, kCopy, 0);
  } else {
    copy_rows<false, true>(move, 0);
  }
}

// The early step of a ferry, for the threads that send its header next. After an abandoned
// operation the proxy may still be using the target.
__device__ __forceinline__ void load_ferry(const Op &op, bool ragged) {
  if (__syncthreads_or(first_thread() && load_relaxed32(op.spoiled))) return;
  copy_far(move_of(op, op.first, block.program.steps[0]), ragged);
  __syncthreads();
  if (spare_thread() < op.route.seats) fence_system();
}

// The steps after the early one. They wait only for packets.
__device__ __forceinline__ bool run_eager(const Op &op, bool ragged, Context &context,
                                          Patience &patience) {
#pragma unroll 1
  while (context.step < block.program.length) {
    const Step &step = block.program.steps[context.step];
    const Move move = move_of(op, op.first, step);
    u32 row = context.row;
    const auto sum = [&](auto format) { row = reduce_rows<decltype(format), false>(move, row); };
    if (op.route.credits == 0) {  // It is the proxy's, and has no packets.
      copy_far(move, ragged);
      row = kAllRows;
    } else if (!ragged && step.action == kCopy) {
      row = copy_rows<false, false>(move, row);
    } else if (ragged || !with_common_sum(move, sum)) {
      row = move_any_rows(move, step.action, row);
    }
    if (row != kAllRows) {
      context.row = row;
      if (patience.spent()) return false;
      continue;
    }
    context.row = 0;
    if (++context.step < block.program.length) __syncthreads();
    patience.reward();
  }
  return true;
}

// The barrier that ends each move, this fence and the waiter's acquire together
// order all of this block's earlier accesses before the peer's later ones.
__device__ __forceinline__ void signal(const Job &job, u64 peers, u32 lane, u32 count) {
  const Route &route = job.op.route;
  if (threadIdx.x < route.seats && peers >> threadIdx.x & 1) {
    fence_seats(job.op);
    store_relaxed(job.arena(threadIdx.x) + route.signals + 8 * (lane * route.seats + route.seat),
                  tagged(job.turn, count));
  }
}

// A receiver may have gone on to later turns.
__device__ __forceinline__ bool wait(const Job &job, u64 peers, u32 lane, u32 count,
                                     Patience &patience) {
  const Route &route = job.op.route;
  const bool listens = threadIdx.x < route.seats && peers >> threadIdx.x & 1;
  const u64 word = job.op.home + route.signals + 8 * (lane * route.seats + threadIdx.x);
  while (__syncthreads_or(listens && load_acquire(word) < tagged(job.turn, count))) {
    if (patience.spent()) return false;
  }
  return true;
}

// A Copy, a Reduce or a Spread on plain memory.
__device__ __forceinline__ void run_move(const Op &op, const Pass &pass, const Step &step,
                                         bool ragged) {
  Move move = step.action == kSpread ? spread_of(pass, step) : move_of(op, pass, step);
  if (step.action == kCopy ? ragged : ragged && !is_aligned(move, kUnit)) {
    if (step.action != kReduce) return move_any_tiles(move, false, 0);
    move_any_rows(move, kReduce, reduce_narrow_tiles(move, whole_rows(move)));
  } else if (step.action == kCopy) {
    copy_tiles(move);
  } else {
    // If only its end is ragged, a reduction still takes its whole rows in tiles.
    const u32 bytes = ragged ? whole_rows(move) : move.span(move.seat).bytes;
    const auto sum = [&](auto format) { reduce_tiles<decltype(format), false>(move, bytes); };
    if (!with_common_sum(move, sum)) move_any_tiles(move, true, bytes);
    if (move.spreads) move.type = kUint8;
    if (ragged) move_any_rows(move, kReduce, bytes / kRow);
  }
}

// The steps that are left of one iteration of a staged or a direct pass, but for those that hand
// buffers back.
__device__ __forceinline__ bool run_steps(const Job &job, const Pass &pass, u32 lane, bool ragged,
                                          Context &context, Patience &patience) {
#pragma unroll 1
  for (; context.step < block.program.length; context.step++) {
    const Step step = block.program.steps[context.step];
    const int round = int(context.iteration) - step.lag, rounds = int(pass.rounds) + step.extra;
    if (round < 0 || round >= rounds || step.once) continue;
    const bool last = round == rounds - 1;
    if (step.action == kSignal) {
      signal(job, step.peers, lane, last ? kLastSignal : context.iteration + 1);
      continue;
    }
    if (step.action == kWait) {
      if (!wait(job, step.peers, lane, last ? kLastSignal : context.iteration, patience))
        return false;
    } else {
      run_move(job.op, pass, step, ragged);
      __syncthreads();
    }
    patience.reward();
  }
  return true;
}
