// Copy and Reduce steps a row at a time, for packets and for awkward buffers.
//
// They store nothing of a batch of rows until all its packets have arrived. If those
// have not, they return the row to resume at, and otherwise kAllRows.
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

// A Copy or a Reduce step, with what it needs to know of its operation.
struct Move {
  u32 first, count;  // In block.spans.
  u32 chunk, buffer;
  u32 seat, seats, type, reduction;
  bool spreads;

  __device__ __forceinline__ const Span &span(u32 i) const { return block.spans[first + i]; }

  // As copies.
  __device__ __forceinline__ u32 pairs() const { return spreads ? count - 1 : count / 2; }
  __device__ __forceinline__ const Span &source(u32 pair) const {
    return span(spreads ? 0 : 2 * pair);
  }
  __device__ __forceinline__ const Span &target(u32 pair) const {
    return span(spreads ? pair + 1 : 2 * pair + 1);
  }
};

__device__ __forceinline__ u32 bytes_to_copy(const Span &from, const Span &to) {
  return from.address == to.address ? 0 : min(from.bytes, to.bytes);
}

// For one thread: the first `bytes` of a Unit, at any address.

__device__ __forceinline__ Unit load_ragged(u64 address, u32 bytes) {
  Unit unit = {};
  if (address % 4 == 0 && bytes % 4 == 0) {
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      if (4 * i < bytes) unit.word[i] = load_relaxed32(address + 4 * i);
    }
    return unit;
  }
  if (address % 2 == 0 && bytes == kUnit) {
#pragma unroll
    for (u32 i = 0; i < 8; i++) unit.word[i / 2] |= load_pair(address + 2 * i) << i % 2 * 16;
    return unit;
  }
#pragma unroll 1
  for (u32 at = 0; at < kUnit; at += 4) {
    u32 word = 0;
    if (at < bytes) {
      // Past the end the last byte is read again, so that the four loads need no branch.
#pragma unroll
      for (u32 i = 0; i < 4; i++) word |= load_byte(address + min(at + i, bytes - 1)) << 8 * i;
    }
    unit = {{unit.word[1], unit.word[2], unit.word[3], word}};
  }
  return unit;
}

__device__ __forceinline__ void store_ragged(u64 address, u32 bytes, Unit unit) {
  if (address % 4 == 0 && bytes % 4 == 0) {
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
      if (4 * i < bytes) reinterpret_cast<u32 *>(address)[i] = unit.word[i];
    }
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

// One thread's Unit of an operand. Unless Ragged, plain memory is aligned and the Unit is whole.
// Loading and opening are apart so that several loads can be in flight.
template <bool Ragged>
struct Port {
  u64 address;
  u32 flag;  // That its packets carry, or 0 for plain memory.
  u32 bytes;
  Unit low, high;

  // A row of data becomes two rows of packets, so that a warp's accesses stay contiguous.
  __device__ __forceinline__ void aim(const Move &move, const Span &span, bool packets, u32 offset,
                                      u32 end) {
    const u32 header = block.row[span.mark % kMaxSeats];
    const u32 packed = (header >> kOfferShift) * move.buffer + 2 * offset - column();
    address = span.address + (packets ? packed : offset);
    flag = packets ? kPacketMark | (header & kUseMask) : 0;
    bytes = min(end - offset, kUnit);
  }

  __device__ __forceinline__ bool is_ragged() const {
    return Ragged && flag == 0 && (address % kUnit != 0 || bytes < kUnit);
  }

  __device__ __forceinline__ void load() {
    low = is_ragged() ? load_ragged(address, bytes) : load_packets(address);
    if (flag) high = load_packets(address + kRow);
  }

  __device__ __forceinline__ Unit open(u32 &missing) const {
    if (!flag) return low;
    missing |= (low.word[1] ^ flag) | (low.word[3] ^ flag);
    missing |= (high.word[1] ^ flag) | (high.word[3] ^ flag);
    return {{low.word[0], low.word[2], high.word[0], high.word[2]}};
  }

  __device__ __forceinline__ void store(const Unit &unit) const {
    if (flag) {
      store_packets(address, unit.word[0], unit.word[1], flag);
      store_packets(address + kRow, unit.word[2], unit.word[3], flag);
    } else if (is_ragged()) {
      store_ragged(address, bytes, unit);
    } else {
      store_unit(address, unit, cache_policy(false));
    }
  }
};

__device__ __forceinline__ bool holds_packets(const Span &span) { return span.mark & kPacketMark; }

// If Pushes, every source is plain and every target is an inbox.
template <bool Ragged, bool Pushes>
__device__ __forceinline__ u32 copy_rows(const Move &move, u32 row) {
  constexpr u32 kDepth = 4;
  const u32 pairs = move.count / 2, rows = move.chunk / kRow * pairs;
#pragma unroll 1
  for (; row < rows; row += warps() * kDepth) {
    Port<Ragged> sources[kDepth] = {}, targets[kDepth] = {};
    bool live[kDepth] = {};
#pragma unroll
    for (u32 i = 0; i < kDepth; i++) {
      const u32 mine = row + i * warps() + warp();
      if (mine >= rows) break;
      const u32 pair = mine % pairs, offset = mine / pairs * kRow + column();
      const Span from = move.span(2 * pair), to = move.span(2 * pair + 1);
      const u32 bytes = bytes_to_copy(from, to);
      live[i] = offset < bytes;
      sources[i].aim(move, from, !Pushes && holds_packets(from), offset, bytes);
      if (live[i]) sources[i].load();
      targets[i].aim(move, to, Pushes || holds_packets(to), offset, bytes);
    }
    if (!Pushes) {
      u32 missing = 0;
#pragma unroll
      for (u32 i = 0; i < kDepth; i++) {
        if (live[i]) sources[i].low = sources[i].open(missing);
      }
      if (__syncthreads_or(missing != 0)) return row;
    }
#pragma unroll
    for (u32 i = 0; i < kDepth; i++) {
      if (live[i]) targets[i].store(sources[i].low);
    }
  }
  return kAllRows;
}

// Unless Any, the buffers are aligned and the reduction is a sum or an average.
template <class Format, bool Any>
__device__ __forceinline__ u32 reduce_rows(const Move &move, u32 row) {
  constexpr u32 kDepth = Any ? 2 : 4;
  const u32 bytes = move.span(move.seat).bytes;
#pragma unroll 1
  for (; row * kRow < bytes; row += warps()) {
    const u32 offset = (row + warp()) * kRow + column();
    Accumulator<Format> result;
    u32 missing = 0;
#pragma unroll 1
    for (u32 seat = 0; seat < move.seats && offset < bytes; seat += kDepth) {
      Port<Any> sources[kDepth] = {};
#pragma unroll
      for (u32 i = 0; i < kDepth; i++) {
        if (seat + i >= move.seats) break;
        const Span from = move.span(seat + i);
        sources[i].aim(move, from, holds_packets(from), offset, bytes);
        sources[i].load();
      }
#pragma unroll
      for (u32 i = 0; i < kDepth; i++) {
        if (seat + i >= move.seats) break;
        result.fold(sources[i].open(missing), Any ? move.reduction : kSum, seat + i == 0,
                    block.scales[seat + i]);
      }
    }
    if (__syncthreads_or(missing != 0)) return row;
    if (offset >= bytes) continue;
    const Unit unit = result.finish(move.reduction, move.seats);
#pragma unroll 1
    for (u32 i = move.seats; i < move.count; i++) {
      const Span to = move.span(i);
      Port<Any> target;
      target.aim(move, to, holds_packets(to), offset, bytes);
      target.store(unit);
    }
  }
  return kAllRows;
}
