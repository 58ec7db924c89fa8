// Picks the code for a Copy or a Reduce step. The common cases are inlined where they
// occur. The rest are calls, which keeps those paths small.
#pragma once

#include "tiles.cuh"

// Calls action(Format()) for the step's type.
template <class Action>
__device__ __forceinline__ auto with_format(const Move &move, Action action) {
  // clang-format off
  switch (move.type) {
    case kFloat32:    return action(Single());
    case kFloat64:    return action(Double());
    case kFloat16:    return action(Half());
    case kBFloat16:   return action(Brain());
    case kFloat8E4M3: return action(E4M3());
    case kFloat8E5M2: return action(E5M2());
    case kInt8:       return action(Integer<signed char, u8>());
    case kUint8:      return action(Integer<u8, u8>());
    case kInt16:      return action(Integer<short, u16>());
    case kUint16:     return action(Integer<u16, u16>());
    case kInt32:      return action(Integer<int, u32>());
    case kUint32:     return action(Integer<u32, u32>());
    case kInt64:      return action(Integer<long long, u64>());
    default:          return action(Integer<u64, u64>());
  }
  // clang-format on
}

// Does any step, a row at a time.
__device__ __noinline__ u32 move_any_rows(Move move, u32 action, u32 row) {
  if (action == kCopy) return copy_rows<true, false>(move, row);
  return with_format(move,
                     [&](auto format) { return reduce_rows<decltype(format), true>(move, row); });
}

__device__ __forceinline__ bool is_aligned(const Move &move, u32 to) {
  u32 low_bits = 0;
#pragma unroll 1
  for (u32 i = 0; i < move.count; i++) low_bits |= u32(move.span(i).address);
  return low_bits % to == 0;
}

__device__ __forceinline__ u32 whole_rows(const Move &move) {
  return move.span(move.seat).bytes / kRow * kRow;
}

// Reduces the first bytes of aligned operands, or else copies any.
__device__ __noinline__ void move_any_tiles(Move move, bool reduces, u32 bytes) {
  u32 low_bits = 0;
  for (u32 i = 0; i < move.count; i++) {
    if (move.span(i).bytes != 0) low_bits |= u32(move.span(i).address) | move.span(i).bytes;
  }
  if (reduces) {
    with_format(move, [&](auto format) { reduce_tiles<decltype(format), true>(move, bytes); });
  } else if (low_bits % 4 == 0) {
    copy_narrow_tiles<u32>(move);
  } else if (low_bits % 2 == 0) {
    copy_narrow_tiles<u16>(move);
  } else {
    copy_narrow_tiles<u8>(move);
  }
}

// A copy to or from the host, which needs the most loads in flight.
__device__ __noinline__ void copy_far(Move move, bool ragged) {
  ragged ? move_any_tiles(move, false, 0) : copy_tiles(move);
}

// Calls sum(Format()) and returns true if the step is one of the sums that have code of their own.
template <class Sum>
__device__ __forceinline__ bool with_common_sum(const Move &move, Sum sum) {
  if (move.reduction != kSum && move.reduction != kAvg) return false;
  if (move.type == kFloat32) return sum(Single()), true;
  if (move.type == kBFloat16) return sum(Brain()), true;
  if (move.type == kFloat16) return sum(Half()), true;
  return false;
}

// Reduces the first rows of misaligned operands, if it has code for them. Returns how many.
__device__ __noinline__ u32 reduce_narrow_tiles(Move move, u32 bytes) {
  u32 rows = 0;
  with_common_sum(move, [&](auto format) {
    if (!is_aligned(move, sizeof(typename decltype(format)::Bits))) return;
    sum_narrow_tiles<decltype(format)>(move, bytes);
    rows = bytes / kRow;
  });
  return rows;
}
