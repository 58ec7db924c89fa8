// The AVX-512 (F and BW) instance of kernels_amd64.h, which describes these macros.

#define TABLE  ·avx512Kernels
#define VECTOR 64

#define A0  Z0
#define A1  Z1
#define A2  Z2
#define A3  Z3
#define H0  Y0
#define H1  Y1
#define H2  Y2
#define H3  Y3
#define IN  Z4
#define INH Y4
#define K   Z5
#define KX  X5
#define T0  Z6
#define T0H Y6
#define T1  Z7
#define T2  Z8

#define AND VPANDD
#define OR  VPORD
#define XOR VPXORD

#define WHERE_PS(pred, p, q, v, dst) VCMPPS pred, p, q, K1; VMOVUPS v, K1, dst
#define WHERE_PD(pred, p, q, v, dst) VCMPPD pred, p, q, K1; VMOVUPD v, K1, dst

#define PACK_WORDS(v, h) VPMOVDW v, h
#define PACK_BYTES(v, x) VPMOVDB v, x
#define STORE_QUARTER(a, h, x, mem) VMOVUPS x, mem

#define MIN_I64(a) VPMINSQ IN, a, a
#define MAX_I64(a) VPMAXSQ IN, a, a
#define MIN_U64(a) VPMINUQ IN, a, a
#define MAX_U64(a) VPMAXUQ IN, a, a

#include "kernels_amd64.h"
