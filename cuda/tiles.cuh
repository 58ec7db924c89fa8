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

// A thread's share of a row that is aligned only to a Word. It is not contiguous, which a
// reduction cannot tell as long as all its operands are cut alike.
template <class Word>
struct Scattered {
  static constexpr u32 kWords = kUnit / sizeof(Word), kBits = 8 * sizeof(Word);
  u32 words[kWords];

  static __device__ __forceinline__ u64 at(u64 row, u32 i) {
    return row + (32 * i + threadIdx.x % 32) * sizeof(Word);
  }

  __device__ __forceinline__ void load(u64 row) {
#pragma unroll
    for (u32 i = 0; i < kWords; i++)
      words[i] = kBits == 32 ? load_relaxed32(at(row, i)) : load_pair(at(row, i));
  }

  __device__ __forceinline__ Unit unit() const {
    Unit unit = {};
#pragma unroll
    for (u32 i = 0; i < kWords; i++) unit.word[i * kBits / 32] |= words[i] << i * kBits % 32;
    return unit;
  }

  static __device__ __forceinline__ void store(u64 row, const Unit &unit) {
#pragma unroll
    for (u32 i = 0; i < kWords; i++) {
      *reinterpret_cast<Word *>(at(row, i)) = Word(unit.word[i * kBits / 32] >> i * kBits % 32);
    }
  }
};

// Sums or averages whole rows of operands that are aligned only to an element.
template <class Format>
__device__ __forceinline__ void sum_narrow_tiles(const Move &move, u32 bytes) {
  using Part = Scattered<typename Format::Bits>;
  constexpr u32 kRows = 16 / Part::kWords, kDepth = 3;
#pragma unroll 1
  for (u32 offset = warp() * kRows * kRow; offset < bytes; offset += warps() * kRows * kRow) {
    Accumulator<Format> results[kRows];
#pragma unroll 1
    for (u32 seat = 0; seat < move.seats; seat += kDepth) {
      Part parts[kDepth][kRows] = {};
#pragma unroll
      for (u32 i = 0; i < kDepth * kRows; i++) {
        const u32 from = seat + i / kRows, at = offset + i % kRows * kRow;
        if (from < move.seats && at < bytes)
          parts[i / kRows][i % kRows].load(move.span(from).address + at);
      }
#pragma unroll
      for (u32 i = 0; i < kDepth * kRows; i++) {
        const u32 from = seat + i / kRows;
        if (from < move.seats)
          results[i % kRows].fold(parts[i / kRows][i % kRows].unit(), kSum, from == 0, 0);
      }
    }
#pragma unroll
    for (u32 r = 0; r < kRows; r++) {
      const Unit unit = results[r].finish(move.reduction, move.seats);
#pragma unroll 1
      for (u32 i = move.seats; i < move.count && offset + r * kRow < bytes; i++) {
        Part::store(move.span(i).address + offset + r * kRow, unit);
      }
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
