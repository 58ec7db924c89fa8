// The twin of cuda/ptx.cuh, which says what each function is for.
#pragma once

#include <immintrin.h>
#include <layout.h>

#include "../context.h"
#include "../scheduler.h"
#include "builtins.h"

struct Unit {
  u32 word[4];
};

namespace emulator {

template <typename T>
T *global(u64 address) {
  if (address % sizeof(T) != 0)
    fatal("misaligned access of %zu bytes at %#llx", sizeof(T), address);
  return reinterpret_cast<T *>(address);
}

template <typename T>
T load(u64 address, int order) {
  return __atomic_load_n(global<T>(address), order);
}

template <typename T>
void store(u64 address, T value) {
  __atomic_store_n(global<T>(address), value, __ATOMIC_RELAXED);
}

constexpr u16 kNarrowNaN = 0x7fff;  // A GPU's conversions give no other.

}  // namespace emulator

inline u32 load_relaxed32(u64 address) { return emulator::load<u32>(address, __ATOMIC_RELAXED); }
inline u64 load_relaxed(u64 address) { return emulator::load<u64>(address, __ATOMIC_RELAXED); }
inline u64 load_acquire(u64 address) { return emulator::load<u64>(address, __ATOMIC_ACQUIRE); }
inline void store_relaxed32(u64 address, u32 value) { emulator::store(address, value); }
inline void store_relaxed(u64 address, u64 value) { emulator::store(address, value); }

inline void fence_system() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }
inline void fence_device() { __atomic_thread_fence(__ATOMIC_ACQ_REL); }

inline void order_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void order_device() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

inline Unit load_packets(u64 address) {
  emulator::global<Unit>(address);
  const u64 a = load_relaxed(address), b = load_relaxed(address + 8);
  return {{u32(a), u32(a >> 32), u32(b), u32(b >> 32)}};
}

inline void store_packets(u64 address, u32 first, u32 second, u32 flag) {
  emulator::global<Unit>(address);
  store_relaxed(address, u64(flag) << 32 | first);
  store_relaxed(address + 8, u64(flag) << 32 | second);
}

inline u64 cache_policy(bool streaming) { return streaming; }
inline Unit load_unit(u64 address, u64) { return *emulator::global<Unit>(address); }
inline void store_unit(u64 address, const Unit &v, u64) { *emulator::global<Unit>(address) = v; }
inline u32 load_pair(u64 address) { return *emulator::global<u16>(address); }
inline u32 load_byte(u64 address) { return *emulator::global<u8>(address); }

inline void fetch(u64 *to, u64 address) { *to = load_relaxed(address); }
inline void await_fetch() {}

inline u64 nanoseconds() { return emulator::read_clock(); }

inline void await_previous_kernel() { emulator::wait_for_prerequisites(); }
inline void admit_next_kernel() { emulator::release_dependents(); }

inline float half_to_float(u16 bits) { return _cvtsh_ss(bits); }

inline u16 float_to_half(float value) {
  return value != value ? emulator::kNarrowNaN : _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT);
}

inline u16 float_to_bfloat(float value) {
  const u32 bits = __float_as_uint(value);
  return value != value ? emulator::kNarrowNaN : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
