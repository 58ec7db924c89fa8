// Copy and Reduce steps on aligned plain memory. A warp takes a tile of several rows,
// to keep as many loads in flight as its registers hold.
#pragma once

#include "rows.cuh"

__device__ __forceinline__ u64 policy_of(const Span &span) { return cache_policy(span.mark != 0); }

__device__ __forceinline__ void copy_tiles(const Move &move) {
  constexpr int kRows = 8, kStride = kRow, kTile = kRows * kRow;
  const u32 pairs = move.count / 2, tiles = (move.chunk + kTile - 1) / kTile * pairs;
#pragma unroll 1
  for (u32 tile = warp(); tile < tiles; tile += warps()) {
    const u32 pair = tile % pairs, offset = tile / pairs * kTile + column();
    const Span from = move.span(2 * pair), to = move.span(2 * pair + 1);
    const int left = int(bytes_to_copy(from, to) - offset);
    const u64 source = from.address + offset, target = to.address + offset;
    Unit units[kRows] = {};
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      if (r * kStride < left) units[r] = load_unit(source + r * kRow, policy_of(from));
    }
#pragma unroll
    for (int r = 0; r < kRows; r++) {
      if (r * kStride < left) store_unit(target + r * kRow, units[r], policy_of(to));
    }
  }
}

template <class Format>
__device__ __forceinline__ void sum_tiles(const Move &move) {
  constexpr int kRows = 4, kDepth = sizeof(typename Format::Bits) == 2 ? 2 : 4;
  constexpr int kStride = kRow, kTile = kRows * kRow;
  const u32 bytes = move.span(move.seat).bytes;
#pragma unroll 1
  for (u32 offset = warp() * kTile + column(); offset < bytes; offset += warps() * kTile) {
    const int left = int(bytes - offset);
    Accumulator<Format> results[kRows];
#pragma unroll 1
    for (u32 seat = 0; seat < move.seats; seat += kDepth) {
      Unit units[kDepth][kRows] = {};
#pragma unroll
      for (int i = 0; i < kDepth; i++) {
        if (seat + i >= move.seats) break;
        const Span from = move.span(seat + i);
        const u64 source = from.address + offset;
#pragma unroll
        for (int r = 0; r < kRows; r++) {
          if (r * kStride < left) units[i][r] = load_unit(source + r * kRow, policy_of(from));
        }
      }
#pragma unroll
      for (int i = 0; i < kDepth; i++) {
        if (seat + i >= move.seats) break;
#pragma unroll
        for (int r = 0; r < kRows; r++) results[r].fold(units[i][r], kSum, seat + i == 0, 0);
      }
    }
    Unit units[kRows];
#pragma unroll
    for (int r = 0; r < kRows; r++) units[r] = results[r].finish(move.reduction, move.seats);
#pragma unroll 1
    for (u32 i = move.seats; i < move.count; i++) {
      const Span to = move.span(i);
      const u64 target = to.address + offset;
#pragma unroll
      for (int r = 0; r < kRows; r++) {
        if (r * kStride < left) store_unit(target + r * kRow, units[r], policy_of(to));
      }
    }
  }
}
