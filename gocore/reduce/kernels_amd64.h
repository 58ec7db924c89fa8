// Every kernel, and the table of them. A file that includes this one first
// defines, for its instruction set:
//
//	TABLE, VECTOR                 the table to fill, and the bytes in a vector
//	the vector registers          see loop_amd64.h
//	AND, OR, XOR                  whole-vector instructions
//	WHERE_PS(pred, p, q, v, dst)  dst = v in the lanes where p and q satisfy pred
//	WHERE_PD                      the same for float64 lanes
//	PACK_WORDS(v, h)              32-bit lanes to 16 bits each
//	PACK_BYTES(v, x)              32-bit lanes to 8 bits each
//	STORE_QUARTER                 the store step for packed bytes
//	MIN_I64, MAX_I64, MIN_U64, MAX_U64  combine steps

#include "textflag.h"
#include "loop_amd64.h"
#include "formats_amd64.h"

// VMINPS and VMAXPS return a, their second operand in Intel's order, on a tie or
// if either is NaN. That leaves only an incoming NaN to put right.
#define ADD_PS(a) VADDPS IN, a, a
#define MUL_PS(a) VMULPS IN, a, a
#define MIN_PS(a) VMINPS a, IN, a; WHERE_PS(UNORDERED, IN, IN, IN, a)
#define MAX_PS(a) VMAXPS a, IN, a; WHERE_PS(UNORDERED, IN, IN, IN, a)

// X15 only supplies unused upper lanes: nothing writes it, so nothing waits on it.
#define DIVISOR_PS() VCVTSI2SSQ NSRCS, X15, KX; VBROADCASTSS KX, K
#define DIV_PS(a) VDIVPS K, a, a
#define SCALE_PS() VCVTSD2SS (SCALES)(IDX*8), X15, KX; VBROADCASTSS KX, K
#define PREMUL_PS(a) VMULPS K, a, a
#define PREMUL_ADD_PS(a) PREMUL_PS(IN); ADD_PS(a)

#define ADD_PD(a) VADDPD IN, a, a
#define MUL_PD(a) VMULPD IN, a, a
#define MIN_PD(a) VMINPD a, IN, a; WHERE_PD(UNORDERED, IN, IN, IN, a)
#define MAX_PD(a) VMAXPD a, IN, a; WHERE_PD(UNORDERED, IN, IN, IN, a)
#define DIVISOR_PD() VCVTSI2SDQ NSRCS, X15, KX; VBROADCASTSD KX, K
#define DIV_PD(a) VDIVPD K, a, a
#define SCALE_PD() VBROADCASTSD (SCALES)(IDX*8), K
#define PREMUL_PD(a) VMULPD K, a, a
#define PREMUL_ADD_PD(a) PREMUL_PD(IN); ADD_PD(a)

// Bytes have no multiply, so the odd and even ones are multiplied as words.
#define MUL_8(a) \
	VPSRLW  $8, a, T0;             \
	VPSRLW  $8, IN, T1;            \
	VPMULLW T1, T0, T0;            \
	VPSLLW  $8, T0, T0;            \
	VPMULLW IN, a, a;              \
	AND     lowBytes<>(SB), a, a;  \
	OR      T0, a, a

// Long multiplication by halves, which costs about what AVX-512's VPMULLQ does.
#define MUL_64(a) \
	VPSRLQ   $32, a, T0;  \
	VPSRLQ   $32, IN, T1; \
	VPMULUDQ IN, T0, T0;  \
	VPMULUDQ a, T1, T1;   \
	VPADDQ   T1, T0, T0;  \
	VPSLLQ   $32, T0, T0; \
	VPMULUDQ IN, a, a;    \
	VPADDQ   T0, a, a

// ENTRY takes elem's numbers, of which a row has nine. The assembler wants
// entries in ascending order.
#define ENTRY(type, op, name) DATA TABLE+((type*9+op)*8)(SB)/8, $name<>(SB)

// FLOAT defines a float type's kernels and their row. picked is the narrow step
// for min and max.
#define FLOAT(type, sum, prod, min, max, avg, premul, w, load, narrow, picked, store, ADD, MUL, MIN, MAX, DIVISOR, DIV, SCALE, PREMUL, PREMUL_ADD) \
	KERNEL(sum, w, load, narrow, store, SKIP0, SKIP1, ADD, SKIP0, SKIP1);            \
	KERNEL(prod, w, load, narrow, store, SKIP0, SKIP1, MUL, SKIP0, SKIP1);           \
	KERNEL(min, w, load, picked, store, SKIP0, SKIP1, MIN, SKIP0, SKIP1);            \
	KERNEL(max, w, load, picked, store, SKIP0, SKIP1, MAX, SKIP0, SKIP1);            \
	KERNEL(avg, w, load, narrow, store, SKIP0, SKIP1, ADD, DIVISOR, DIV);            \
	KERNEL(premul, w, load, narrow, store, SCALE, PREMUL, PREMUL_ADD, SKIP0, SKIP1); \
	ENTRY(type, 0, sum); ENTRY(type, 1, prod); ENTRY(type, 2, min);                  \
	ENTRY(type, 3, max); ENTRY(type, 4, avg); ENTRY(type, 5, premul)
#define NARROW_FLOAT(type, sum, prod, min, max, avg, premul, w, load, narrow, store) \
	FLOAT(type, sum, prod, min, max, avg, premul, w, load, narrow, narrow, store, ADD_PS, MUL_PS, MIN_PS, MAX_PS, DIVISOR_PS, DIV_PS, SCALE_PS, PREMUL_PS, PREMUL_ADD_PS)

FLOAT(0, sumF32, prodF32, minF32, maxF32, avgF32, premulF32, VECTOR, LOAD, NARROW_F32, SKIP3, STORE, ADD_PS, MUL_PS, MIN_PS, MAX_PS, DIVISOR_PS, DIV_PS, SCALE_PS, PREMUL_PS, PREMUL_ADD_PS)
FLOAT(1, sumF64, prodF64, minF64, maxF64, avgF64, premulF64, VECTOR, LOAD, NARROW_F64, SKIP3, STORE, ADD_PD, MUL_PD, MIN_PD, MAX_PD, DIVISOR_PD, DIV_PD, SCALE_PD, PREMUL_PD, PREMUL_ADD_PD)
NARROW_FLOAT(2, sumF16, prodF16, minF16, maxF16, avgF16, premulF16, VECTOR/2, LOAD_F16, NARROW_F16, STORE_HALF)
NARROW_FLOAT(3, sumBF16, prodBF16, minBF16, maxBF16, avgBF16, premulBF16, VECTOR/2, LOAD_BF16, NARROW_BF16, STORE_HALF)
NARROW_FLOAT(4, sumE4M3, prodE4M3, minE4M3, maxE4M3, avgE4M3, premulE4M3, VECTOR/4, LOAD_E4M3, NARROW_E4M3, STORE_QUARTER)
NARROW_FLOAT(5, sumE5M2, prodE5M2, minE5M2, maxE5M2, avgE5M2, premulE5M2, VECTOR/4, LOAD_E5M2, NARROW_E5M2, STORE_QUARTER)

#define ADD_8(a) VPADDB IN, a, a
#define MIN_I8(a) VPMINSB IN, a, a
#define MAX_I8(a) VPMAXSB IN, a, a
#define MIN_U8(a) VPMINUB IN, a, a
#define MAX_U8(a) VPMAXUB IN, a, a
#define ADD_16(a) VPADDW IN, a, a
#define MUL_16(a) VPMULLW IN, a, a
#define MIN_I16(a) VPMINSW IN, a, a
#define MAX_I16(a) VPMAXSW IN, a, a
#define MIN_U16(a) VPMINUW IN, a, a
#define MAX_U16(a) VPMAXUW IN, a, a
#define ADD_32(a) VPADDD IN, a, a
#define MUL_32(a) VPMULLD IN, a, a
#define MIN_I32(a) VPMINSD IN, a, a
#define MAX_I32(a) VPMAXSD IN, a, a
#define MIN_U32(a) VPMINUD IN, a, a
#define MAX_U32(a) VPMAXUD IN, a, a
#define ADD_64(a) VPADDQ IN, a, a
#define AND_BITS(a) AND IN, a, a
#define OR_BITS(a) OR IN, a, a
#define XOR_BITS(a) XOR IN, a, a

#define INTEGER(name, combine) KERNEL(name, VECTOR, LOAD, SKIP3, STORE, SKIP0, SKIP1, combine, SKIP0, SKIP1)

INTEGER(sum8, ADD_8)
INTEGER(prod8, MUL_8)
INTEGER(minI8, MIN_I8)
INTEGER(maxI8, MAX_I8)
INTEGER(minU8, MIN_U8)
INTEGER(maxU8, MAX_U8)
INTEGER(sum16, ADD_16)
INTEGER(prod16, MUL_16)
INTEGER(minI16, MIN_I16)
INTEGER(maxI16, MAX_I16)
INTEGER(minU16, MIN_U16)
INTEGER(maxU16, MAX_U16)
INTEGER(sum32, ADD_32)
INTEGER(prod32, MUL_32)
INTEGER(minI32, MIN_I32)
INTEGER(maxI32, MAX_I32)
INTEGER(minU32, MIN_U32)
INTEGER(maxU32, MAX_U32)
INTEGER(sum64, ADD_64)
INTEGER(prod64, MUL_64)
INTEGER(minI64, MIN_I64)
INTEGER(maxI64, MAX_I64)
INTEGER(minU64, MIN_U64)
INTEGER(maxU64, MAX_U64)
INTEGER(andBits, AND_BITS)
INTEGER(orBits, OR_BITS)
INTEGER(xorBits, XOR_BITS)

#define INTEGER_ROW(type, sum, prod, min, max) \
	ENTRY(type, 0, sum); ENTRY(type, 1, prod); ENTRY(type, 2, min); ENTRY(type, 3, max); \
	ENTRY(type, 6, andBits); ENTRY(type, 7, orBits); ENTRY(type, 8, xorBits)

INTEGER_ROW(6, sum8, prod8, minI8, maxI8)
INTEGER_ROW(7, sum8, prod8, minU8, maxU8)
INTEGER_ROW(8, sum16, prod16, minI16, maxI16)
INTEGER_ROW(9, sum16, prod16, minU16, maxU16)
INTEGER_ROW(10, sum32, prod32, minI32, maxI32)
INTEGER_ROW(11, sum32, prod32, minU32, maxU32)
INTEGER_ROW(12, sum64, prod64, minI64, maxI64)
INTEGER_ROW(13, sum64, prod64, minU64, maxU64)

GLOBL TABLE(SB), RODATA|NOPTR, $(14*9*8)
