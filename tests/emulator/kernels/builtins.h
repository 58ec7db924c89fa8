// What nvcc provides without a header, as far as dfccl's kernel uses it. Include it before the
// kernel's source, and after any standard header.
#ifndef DFCCL_TESTS_EMULATOR_KERNELS_BUILTINS_H_
#define DFCCL_TESTS_EMULATOR_KERNELS_BUILTINS_H_

#include <cstring>
#include <type_traits>

#include "../block.h"

#define __device__
#define __forceinline__ inline
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__ __attribute__((noinline))
#define __shared__ thread_local  // An OS thread runs one block at a time.

#define threadIdx (emulator::position.thread)
#define blockIdx (emulator::position.block)
#define blockDim (emulator::position.threads)
#define gridDim (emulator::position.blocks)

#define __syncthreads() static_cast<void>(emulator::barrier(false, __LINE__))
#define __syncthreads_and(vote) static_cast<int>(emulator::barrier((vote), __LINE__).all)
#define __syncthreads_or(vote) static_cast<int>(emulator::barrier((vote), __LINE__).any)

namespace emulator {

template <typename To, typename From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <typename T, typename Change>
T update(T *word, Change change) {
  T old = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(word, &old, change(old), true, __ATOMIC_SEQ_CST,
                                      __ATOMIC_RELAXED)) {
  }
  return old;
}

}  // namespace emulator

template <typename A, typename B>
std::common_type_t<A, B> min(A a, B b) {
  return std::common_type_t<A, B>(b) < std::common_type_t<A, B>(a) ? b : a;
}
template <typename A, typename B>
std::common_type_t<A, B> max(A a, B b) {
  return std::common_type_t<A, B>(b) > std::common_type_t<A, B>(a) ? b : a;
}

#define ATOMIC(T, name, result, ...)                                                    \
  inline T name(T *word, __VA_ARGS__) {                                                 \
    return emulator::update(word, [=]([[maybe_unused]] T old) -> T { return result; }); \
  }
#define ATOMICS(T)                                  \
  ATOMIC(T, atomicAdd, old + value, T value)        \
  ATOMIC(T, atomicAdd_system, old + value, T value) \
  ATOMIC(T, atomicAnd, (old & value), T value)      \
  ATOMIC(T, atomicOr, old | value, T value)         \
  ATOMIC(T, atomicMin, min(old, value), T value)    \
  ATOMIC(T, atomicMax, max(old, value), T value)    \
  ATOMIC(T, atomicExch, value, T value)             \
  ATOMIC(T, atomicCAS, old == expected ? value : old, T expected, T value)
ATOMICS(unsigned)
ATOMICS(unsigned long long)
#undef ATOMICS
#undef ATOMIC

inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

inline unsigned __float_as_uint(float x) { return emulator::bit_cast<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bit_cast<float>(x); }

// The Makefile forbids fusing these with an addition.
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }

#endif  // DFCCL_TESTS_EMULATOR_KERNELS_BUILTINS_H_
