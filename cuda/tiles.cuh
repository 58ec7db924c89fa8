// Copy and Reduce steps on plain memory. A warp takes a tile of several rows,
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

// For buffers that are aligned only to a Word. A warp's accesses are still contiguous.
template <class Word>
__device__ __forceinline__ void copy_narrow_tiles(const Move &move) {
  constexpr int kLoads = 32, kStride = 32 * sizeof(Word), kTile = kLoads * kStride;
  const u32 pairs = move.pairs(), tiles = (move.chunk + kTile - 1) / kTile * pairs;
#pragma unroll 1
  for (u32 tile = warp(); tile < tiles; tile += warps()) {
    const u32 pair = tile % pairs, offset = tile / pairs * kTile + threadIdx.x % 32 * sizeof(Word);
    const Span from = move.source(pair), to = move.target(pair);
    const int left = int(bytes_to_copy(from, to) - offset);
    const u64 source = from.address + offset;
    Word *const target = reinterpret_cast<Word *>(to.address + offset);
    u32 words[kLoads] = {};
#pragma unroll
    for (int i = 0; i < kLoads; i++) {
      const u64 at = source + i * kStride;
      if (i * kStride >= left) continue;
      words[i] = sizeof(Word) == 4   ? load_relaxed32(at)
                 : sizeof(Word) == 2 ? load_pair(at)
                                     : load_byte(at);
    }
#pragma unroll
    for (int i = 0; i < kLoads; i++) {
      if (i * kStride < left) target[32 * i] = Word(words[i]);
    }
  }
}

// Unless Any, the reduction is a sum or an average.
template <class Format, bool Any>
__device__ __forceinline__ void reduce_tiles(const Move &move, u32 bytes) {
  constexpr int kWidth = sizeof(typename Format::Bits);
  constexpr int kRows = kWidth == 1 ? 2 : 4, kDepth = Any ? 1 : kWidth == 2 ? 2 : 4;
  constexpr int kStride = kRow, kTile = kRows * kRow;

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
        for (int r = 0; r < kRows; r++) {
          results[r].fold(units[i][r], Any ? move.reduction : kSum, seat + i == 0,
                          block.scales[seat + i]);
        }
      }
    }
    Unit units[kRows];
#pragma unroll
    for (int r = 0; r < kRows; r++) units[r] = results[r].finish(move.reduction, move.seats);
#pragma unroll 1
    for (u32 i = move.seats; i < move.count; i++) {
      const Span to = move.span(i);
      if (move.spreads && to.address == move.span(0).address) continue;
      const u64 target = to.address + offset;
#pragma unroll
      for (int r = 0; r < kRows; r++) {
        if (r * kStride < left) store_unit(target + r * kRow, units[r], policy_of(to));
      }
    }
  }
}
