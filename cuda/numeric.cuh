// Element formats and reduction operators. They give the same bits as gocore/reduce.
#pragma once

#include <ptx.cuh>

template <class To, class From>
__device__ __forceinline__ To pun(From from) {
  union {
    From from;
    To to;
  } both = {from};
  return both.to;
}

// A format stores an element as Bits and accumulates it as Value.

template <class V, class B, bool Float>
struct Native {
  using Value = V;
  using Bits = B;
  static constexpr bool kFloat = Float;
  static __device__ __forceinline__ V widen(B bits) { return pun<V>(bits); }
  static __device__ __forceinline__ B narrow(V value) { return pun<B>(value); }
};

template <class V, class B>
using Integer = Native<V, B, false>;
using Single = Native<float, u32, true>;
using Double = Native<double, u64, true>;

struct Half : Native<float, u16, true> {
  static __device__ __forceinline__ float widen(u16 bits) { return half_to_float(bits); }
  static __device__ __forceinline__ u16 narrow(float value) { return float_to_half(value); }
};

struct Brain : Native<float, u16, true> {
  static __device__ __forceinline__ float widen(u16 bits) { return pun<float>(u32(bits) << 16); }
  static __device__ __forceinline__ u16 narrow(float value) { return float_to_bfloat(value); }
};

// Rounds to nearest even, and saturates. In software, since sm_80 has no instruction for it.
template <u32 Mantissa, u32 Bias, u32 Largest, u32 Infinity>
__device__ __forceinline__ u8 round_to_quarter(float value) {
  constexpr u32 kDropped = 23 - Mantissa, kInfinite = 0x7f800000;
  // Adding this power of two rounds a subnormal's count of steps into the low bits.
  constexpr u32 kRounder = (128 - Bias + kDropped) << 23;
  const u32 bits = pun<u32>(value), size = bits & 0x7fffffff;
  const u32 subnormal = pun<u32>(pun<float>(size) + pun<float>(kRounder)) - kRounder;
  const u32 rounded = (size + (1u << (kDropped - 1)) - 1 + (size >> kDropped & 1)) >> kDropped;
  u32 code = min(rounded - ((127 - Bias) << Mantissa), Largest);
  if (size < (128 - Bias) << 23) code = subnormal;
  if (size == kInfinite) code = Infinity;
  return size > kInfinite ? 0x7f : code | (bits >> 24 & 0x80);
}

struct E4M3 : Native<float, u8, true> {
  static __device__ __forceinline__ float widen(u8 bits) {
    const u32 size = bits & 0x7f;
    return half_to_float(size == 0x7f ? 0x7fff : (bits & 0x80) << 8 | size << 7) * 256;
  }
  static __device__ __forceinline__ u8 narrow(float value) {
    return round_to_quarter<3, 7, 0x7e, 0x7e>(value);
  }
};

struct E5M2 : Native<float, u8, true> {
  static __device__ __forceinline__ float widen(u8 bits) { return half_to_float(bits << 8); }
  static __device__ __forceinline__ u8 narrow(float value) {
    return round_to_quarter<2, 15, 0x7b, 0x7c>(value);
  }
};

// Products that the compiler may not fuse with the sum that follows.
__device__ __forceinline__ float times(float a, float b) { return __fmul_rn(a, b); }
__device__ __forceinline__ double times(double a, double b) { return __dmul_rn(a, b); }

// The running result for the elements of one Unit.
template <class Format>
class Accumulator {
  using Value = typename Format::Value;
  using Bits = typename Format::Bits;
  static constexpr u32 kWidth = 8 * sizeof(Bits), kCount = 128 / kWidth;

 public:
  __device__ __forceinline__ void start(const Unit &unit) {
    each(unit, [](Value, Value x) { return x; });
  }

  __device__ __forceinline__ void add(const Unit &unit) {
    if constexpr (Format::kFloat) {
      each(unit, [](Value a, Value x) { return a + x; });
    } else {
      each(unit, [](Value a, Value x) { return Value(u64(a) + u64(x)); });
    }
  }

  __device__ __forceinline__ void fold(const Unit &unit, u32 reduction, bool first, double scale) {
    if constexpr (Format::kFloat) {
      if (reduction == kPremulSum) {
        const Value by = Value(scale);
        each(unit, [=](Value a, Value x) { return first ? times(x, by) : a + times(x, by); });
        return;
      }
    } else if (reduction == kPremulSum) {
      const u64 by = static_cast<long long>(scale);
      return each(unit,
                  [=](Value a, Value x) { return Value((first ? 0 : u64(a)) + u64(x) * by); });
    }
    if (first) return start(unit);
    switch (reduction) {
      case kMin:
        return each(unit, [](Value a, Value x) { return x < a || x != x ? x : a; });
      case kMax:
        return each(unit, [](Value a, Value x) { return x > a || x != x ? x : a; });
      case kSum:
      case kAvg:
        return add(unit);
    }
    if constexpr (Format::kFloat) {
      each(unit, [](Value a, Value x) { return times(a, x); });
    } else if (reduction == kProd) {
      each(unit, [](Value a, Value x) { return Value(u64(a) * u64(x)); });
    } else {
      const Value both = reduction == kXor ? 0 : Value(-1), one = reduction == kAnd ? 0 : Value(-1);
      each(unit, [=](Value a, Value x) { return Value((a & x & both) | ((a ^ x) & one)); });
    }
  }

  __device__ __forceinline__ Unit finish(u32 reduction, u32 seats) {
    if (reduction == kAvg) {
#pragma unroll
      for (Value &value : values_) value = value / Value(seats);
    }
    Unit unit = {};
#pragma unroll
    for (u32 i = 0; i < kCount; i++) {
      const Bits bits = Format::narrow(values_[i]);
      unit.word[i * kWidth / 32] |= u32(bits) << i * kWidth % 32;
      if constexpr (kWidth == 64) unit.word[2 * i + 1] = u32(bits >> 32);
    }
    return unit;
  }

 private:
  template <class Combine>
  __device__ __forceinline__ void each(const Unit &unit, Combine combine) {
#pragma unroll
    for (u32 i = 0; i < kCount; i++) {
      Bits bits = Bits(unit.word[i * kWidth / 32] >> i * kWidth % 32);
      if constexpr (kWidth == 64) bits |= u64(unit.word[2 * i + 1]) << 32;
      values_[i] = combine(values_[i], Format::widen(bits));
    }
  }

  Value values_[kCount] = {};
};
