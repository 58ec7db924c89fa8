// Everything that takes inline PTX. Addresses are of global memory.
#pragma once

#include <layout.h>

// What one thread moves at once.
struct Unit {
  u32 word[4];
};

// Words that another GPU or the host writes or reads: system scope.

__device__ __forceinline__ u32 load_relaxed32(u64 address) {
  u32 value;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ u64 load_relaxed(u64 address) {
  u64 value;
  asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ u64 load_acquire(u64 address) {
  u64 value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ void store_relaxed32(u64 address, u32 value) {
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

__device__ __forceinline__ void store_relaxed(u64 address, u64 value) {
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

__device__ __forceinline__ void fence_system() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }
__device__ __forceinline__ void fence_device() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

// These also keep a load behind an earlier store.
__device__ __forceinline__ void order_system() { asm volatile("fence.sc.sys;" ::: "memory"); }
__device__ __forceinline__ void order_device() { asm volatile("fence.sc.gpu;" ::: "memory"); }

// Two packets. Each 8-byte half arrives whole; the two may arrive apart.

__device__ __forceinline__ Unit load_packets(u64 address) {
  u64 a, b;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(a), "=l"(b)
               : "l"(address)
               : "memory");
  return {{u32(a), u32(a >> 32), u32(b), u32(b >> 32)}};
}

__device__ __forceinline__ void store_packets(u64 address, u32 first, u32 second, u32 flag) {
  const u64 high = u64(flag) << 32;
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(address), "l"(high | first),
               "l"(high | second)
               : "memory");
}

// Bulk data. It bypasses L1, which other SMs' and GPUs' stores do not reach. A
// streaming access is the first to leave L2, which keeps staging there.

__device__ __forceinline__ u64 cache_policy(bool streaming) {
  u64 first, normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(normal));
  return streaming ? first : normal;
}

__device__ __forceinline__ Unit load_unit(u64 address, u64 policy) {
  Unit v;
  asm volatile("ld.global.cg.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "l"(address), "l"(policy)
               : "memory");
  return v;
}

__device__ __forceinline__ void store_unit(u64 address, const Unit &v, u64 policy) {
  asm volatile("st.global.L2::cache_hint.v4.u32 [%0], {%1, %2, %3, %4}, %5;" ::"l"(address),
               "r"(v.word[0]), "r"(v.word[1]), "r"(v.word[2]), "r"(v.word[3]), "l"(policy)
               : "memory");
}

__device__ __forceinline__ u32 load_pair(u64 address) {
  u32 value;
  asm volatile("ld.global.cg.u16 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

__device__ __forceinline__ u32 load_byte(u64 address) {
  u32 value;
  asm volatile("ld.global.cg.u8 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

// Starts to copy 16 bytes to shared memory, which the same thread may read after await_fetch.
__device__ __forceinline__ void fetch(u64 *to, u64 address) {
  asm volatile(
      "{ .reg .u64 a; cvta.to.shared.u64 a, %0; cp.async.cg.shared.global [a], [%1], 16; }" ::"l"(
          to),
      "l"(address)
      : "memory");
}

__device__ __forceinline__ void await_fetch() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ __forceinline__ u64 nanoseconds() {
  u64 value;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value));
  return value;
}

// A launch may begin before the kernel ahead of it on the stream has ended, and
// must call await_previous_kernel before it touches what that kernel may write.

__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ float half_to_float(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ __forceinline__ u16 float_to_half(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ __forceinline__ u16 float_to_bfloat(float value) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
