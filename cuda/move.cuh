// Copy and Reduce steps, on the operands in block.spans.
//
// Each has a wide form, for aligned plain memory, which keeps as many loads in flight
// as the registers hold; and a general one, for packets and any alignment. A general
// form stores nothing of a batch of rows until all its packets have arrived. If
// they have not it returns the row to resume at, and otherwise kAllRows.
//
// Arrays that are loaded conditionally start as zeros. Otherwise the compiler keeps their
// registers reserved throughout the kernel.
#pragma once

#include "block.cuh"
#include "numeric.cuh"

constexpr u32 kAllRows = ~0u;
constexpr u32 kUnit = sizeof(Unit);

__device__ __forceinline__ u32 warp() { return threadIdx.x / 32; }
__device__ __forceinline__ u32 warps() { return blockDim.x / 32; }
// This thread's offset in a row.
__device__ __forceinline__ u32 column() { return threadIdx.x % 32 * kUnit; }
__device__ __forceinline__ u64 policy_of(const Span &span) { return cache_policy(span.mark != 0); }

// For one thread: the first `bytes` of a Unit, at any address.

__device__ __forceinline__ Unit load_ragged(u64 address, u32 bytes) {
  Unit unit = {};
  if (address % 4 == 0 && bytes >= kUnit) {
#pragma unroll
    for (u32 i = 0; i < 4; i++) unit.word[i] = load_relaxed32(address + 4 * i);
    return unit;
  }
#pragma unroll 1
  for (u32 at = 0; at < kUnit; at += 4) {
    u32 word = 0;
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      if (at + i < bytes) word |= load_byte(address + at + i) << 8 * i;
    }
    unit = {{unit.word[1], unit.word[2], unit.word[3], word}};
  }
  return unit;
}

__device__ __forceinline__ void store_ragged(u64 address, u32 bytes, Unit unit) {
  if (address % 4 == 0 && bytes >= kUnit) {
#pragma unroll
    for (u32 i = 0; i < 4; i++) reinterpret_cast<u32 *>(address)[i] = unit.word[i];
    return;
  }
#pragma unroll 1
  for (u32 at = 0; at < kUnit; at += 4) {
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      if (at + i < bytes) reinterpret_cast<u8 *>(address)[at + i] = u8(unit.word[0] >> 8 * i);
    }
    unit = {{unit.word[1], unit.word[2], unit.word[3], 0}};
  }
}

// A row of data becomes two rows of packets, so that a warp's accesses stay contiguous.
__device__ __forceinline__ u64 packets_at(const Span &span, u32 offset) {
  return span.address + 2 * offset - column();
}

// One thread's Unit of a source. Loading and opening are apart so that several can be in flight.
struct Fetch {
  Unit low, high;
  u32 mark;

  __device__ __forceinline__ void load(const Span &span, u32 offset, u32 bytes) {
    mark = span.mark;
    if (mark & kPacketMark) {
      low = load_packets(packets_at(span, offset));
      high = load_packets(packets_at(span, offset) + kRow);
    } else if (span.address % kUnit == 0 && offset + kUnit <= bytes) {
      low = load_unit(span.address + offset, cache_policy(false));
    } else {
      low = load_ragged(span.address + offset, bytes - offset);
    }
  }

  __device__ __forceinline__ Unit open(bool &arrived) const {
    if (!(mark & kPacketMark)) return low;
    arrived &= low.word[1] == mark && low.word[3] == mark;
    arrived &= high.word[1] == mark && high.word[3] == mark;
    return {{low.word[0], low.word[2], high.word[0], high.word[2]}};
  }
};

__device__ __forceinline__ void deliver(const Span &span, u32 offset, u32 bytes, const Unit &unit) {
  if (span.mark & kPacketMark) {
    store_packets(packets_at(span, offset), unit.word[0], unit.word[1], span.mark);
    store_packets(packets_at(span, offset) + kRow, unit.word[2], unit.word[3], span.mark);
  } else if (span.address % kUnit == 0 && offset + kUnit <= bytes) {
    store_unit(span.address + offset, unit, cache_policy(false));
  } else {
    store_ragged(span.address + offset, bytes - offset, unit);
  }
}

__device__ __forceinline__ u32 pair_bytes(u32 pair) {
  const Span &from = block.spans[2 * pair], &to = block.spans[2 * pair + 1];
  return from.address == to.address ? 0 : min(from.bytes, to.bytes);
}

__device__ __forceinline__ u32 copy_general(u32 pairs, u32 chunk, u32 row) {
  constexpr u32 kDepth = 4;
  const u32 rows = chunk / kRow * pairs;
  for (; row < rows; row += warps() * kDepth) {
    Fetch fetches[kDepth] = {};
    u32 pair[kDepth] = {}, offset[kDepth] = {}, bytes[kDepth] = {};
#pragma unroll
    for (u32 i = 0; i < kDepth; i++) {
      const u32 mine = row + i * warps() + warp();
      if (mine >= rows) continue;
      pair[i] = mine % pairs;
      offset[i] = mine / pairs * kRow + column();
      bytes[i] = pair_bytes(pair[i]);
      if (offset[i] < bytes[i]) fetches[i].load(block.spans[2 * pair[i]], offset[i], bytes[i]);
    }
    bool arrived = true;
#pragma unroll
    for (u32 i = 0; i < kDepth; i++) {
      if (offset[i] < bytes[i]) fetches[i].low = fetches[i].open(arrived);
    }
    if (!__syncthreads_and(arrived)) return row;
#pragma unroll
    for (u32 i = 0; i < kDepth; i++) {
      if (offset[i] < bytes[i]) {
        deliver(block.spans[2 * pair[i] + 1], offset[i], bytes[i], fetches[i].low);
      }
    }
  }
  return kAllRows;
}

__device__ __forceinline__ void copy_wide(u32 pairs, u32 chunk) {
  constexpr u32 kDepth = 8, kTile = kDepth * kRow;
  const u32 tiles = (chunk + kTile - 1) / kTile * pairs;
  for (u32 tile = warp(); tile < tiles; tile += warps()) {
    const u32 pair = tile % pairs, offset = tile / pairs * kTile + column();
    const Span from = block.spans[2 * pair], to = block.spans[2 * pair + 1];
    const int left = int(pair_bytes(pair) - offset);
    Unit units[kDepth] = {};
#pragma unroll
    for (int i = 0; i < int(kDepth); i++) {
      if (i * int(kRow) < left) {
        units[i] = load_unit(from.address + offset + i * kRow, policy_of(from));
      }
    }
#pragma unroll
    for (int i = 0; i < int(kDepth); i++) {
      if (i * int(kRow) < left) store_unit(to.address + offset + i * kRow, units[i], policy_of(to));
    }
  }
}

// Sums of the common float types get code of their own, free of the other operators.
template <class Format, bool OnlySums>
__device__ __forceinline__ u32 reduce_general(u32 operands, u32 row) {
  constexpr u32 kDepth = OnlySums ? 4 : 2;
  const u32 seats = block.op.route.seats, reduction = block.op.reduction;
  const u32 bytes = block.spans[block.op.route.seat].bytes;
  for (; row * kRow < bytes; row += warps()) {
    const u32 offset = (row + warp()) * kRow + column();
    Accumulator<Format> result;
    bool arrived = true;
    for (u32 seat = 0; seat < seats && offset < bytes; seat += kDepth) {
      Fetch fetches[kDepth] = {};
#pragma unroll
      for (u32 i = 0; i < kDepth; i++) {
        if (seat + i < seats) fetches[i].load(block.spans[seat + i], offset, bytes);
      }
#pragma unroll
      for (u32 i = 0; i < kDepth; i++) {
        if (seat + i >= seats) break;
        result.fold(fetches[i].open(arrived), OnlySums ? kSum : reduction, seat + i == 0,
                    block.scales[seat + i]);
      }
    }
    if (!__syncthreads_and(arrived)) return row;
    if (offset >= bytes) continue;
    const Unit unit = result.finish(reduction, seats);
    for (u32 i = seats; i < operands; i++) deliver(block.spans[i], offset, bytes, unit);
  }
  return kAllRows;
}

template <class Format>
__device__ __forceinline__ void sum_wide(u32 operands) {
  constexpr int kRows = 4, kDepth = sizeof(typename Format::Bits) == 2 ? 2 : 4, kStride = kRow;
  const u32 seats = block.op.route.seats, bytes = block.spans[block.op.route.seat].bytes;
  for (u32 offset = warp() * kRows * kRow + column(); offset < bytes;
       offset += warps() * kRows * kRow) {
    const int left = int(bytes - offset);
    Accumulator<Format> results[kRows];
    for (u32 seat = 0; seat < seats; seat += kDepth) {
      Unit units[kDepth][kRows] = {};
#pragma unroll
      for (int i = 0; i < kDepth; i++) {
        if (seat + i >= seats) break;
        const Span from = block.spans[seat + i];
#pragma unroll
        for (int r = 0; r < kRows; r++) {
          // A row past the end reads the first again, which is cheaper than a branch.
          const u32 at = offset + (r * kStride < left ? r * kStride : 0);
          units[i][r] = load_unit(from.address + at, policy_of(from));
        }
      }
#pragma unroll
      for (int i = 0; i < kDepth; i++) {
        if (seat + i >= seats) break;
#pragma unroll
        for (int r = 0; r < kRows; r++) results[r].fold(units[i][r], kSum, seat + i == 0, 0);
      }
    }
    Unit units[kRows];
#pragma unroll
    for (int r = 0; r < kRows; r++) units[r] = results[r].finish(block.op.reduction, seats);
    for (u32 i = seats; i < operands; i++) {
      const Span to = block.spans[i];
#pragma unroll
      for (int r = 0; r < kRows; r++) {
        if (r * kStride < left) store_unit(to.address + offset + r * kRow, units[r], policy_of(to));
      }
    }
  }
}

// A call of its own, which keeps the common paths small.
__device__ __noinline__ u32 reduce_any(u32 operands, u32 row) {
  // clang-format off
  switch (block.op.type) {
    case kFloat32:    return reduce_general<Single, false>(operands, row);
    case kFloat64:    return reduce_general<Double, false>(operands, row);
    case kFloat16:    return reduce_general<Half, false>(operands, row);
    case kBFloat16:   return reduce_general<Brain, false>(operands, row);
    case kFloat8E4M3: return reduce_general<E4M3, false>(operands, row);
    case kFloat8E5M2: return reduce_general<E5M2, false>(operands, row);
    case kInt8:       return reduce_general<Integer<signed char, u8>, false>(operands, row);
    case kUint8:      return reduce_general<Integer<u8, u8>, false>(operands, row);
    case kInt16:      return reduce_general<Integer<short, u16>, false>(operands, row);
    case kUint16:     return reduce_general<Integer<u16, u16>, false>(operands, row);
    case kInt32:      return reduce_general<Integer<int, u32>, false>(operands, row);
    case kUint32:     return reduce_general<Integer<u32, u32>, false>(operands, row);
    case kInt64:      return reduce_general<Integer<long long, u64>, false>(operands, row);
    default:          return reduce_general<Integer<u64, u64>, false>(operands, row);
  }
  // clang-format on
}

template <class Format>
__device__ __forceinline__ u32 sum(u32 operands, u32 row, bool wide) {
  if (!wide) return reduce_general<Format, true>(operands, row);
  sum_wide<Format>(operands);
  return kAllRows;
}

__device__ __forceinline__ u32 reduce(u32 operands, u32 row, bool wide) {
  const Op &op = block.op;
  if (op.reduction == kSum || op.reduction == kAvg) {
    if (op.type == kFloat32) return sum<Single>(operands, row, wide);
    if (op.type == kBFloat16) return sum<Brain>(operands, row, wide);
    if (op.type == kFloat16) return sum<Half>(operands, row, wide);
  }
  return reduce_any(operands, row);
}
