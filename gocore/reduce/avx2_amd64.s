// The AVX2 and F16C instance of kernels_amd64.h, which describes these macros.

#define TABLE  ·avx2Kernels
#define VECTOR 32

#define A0  Y0
#define A1  Y1
#define A2  Y2
#define A3  Y3
#define H0  X0
#define H1  X1
#define H2  X2
#define H3  X3
#define IN  Y4
#define INH X4
#define K   Y5
#define KX  X5
#define T0  Y6
#define T0H X6
#define T1  Y7
#define T2  Y8

#define AND VPAND
#define OR  VPOR
#define XOR VPXOR

#define WHERE_PS(pred, p, q, v, dst) VCMPPS pred, p, q, Y9; VBLENDVPS Y9, v, dst, dst
#define WHERE_PD(pred, p, q, v, dst) VCMPPD pred, p, q, Y9; VBLENDVPD Y9, v, dst, dst

// Packing works within each 128-bit half, so the halves are brought together.
#define PACK_WORDS(v, h) VPACKUSDW v, v, Y9; VEXTRACTI128 $1, Y9, h; VPUNPCKLQDQ h, X9, h
#define PACK_BYTES(v, x) PACK_WORDS(v, x); VPACKUSWB x, x, x
#define STORE_QUARTER(a, h, x, mem) VMOVQ x, mem

// The only 64-bit comparison is signed. Flipping all but the sign bits of both
// sides gives the reverse of their unsigned order.
#define TAKE_IF_GREATER(p, q, a) VPCMPGTQ q, p, Y9; VBLENDVPD Y9, IN, a, a
#define FLIP(a) VPXOR nan64<>(SB), a, T0; VPXOR nan64<>(SB), IN, T1
#define MIN_I64(a) TAKE_IF_GREATER(a, IN, a)
#define MAX_I64(a) TAKE_IF_GREATER(IN, a, a)
#define MIN_U64(a) FLIP(a); TAKE_IF_GREATER(T1, T0, a)
#define MAX_U64(a) FLIP(a); TAKE_IF_GREATER(T0, T1, a)

#include "kernels_amd64.h"
