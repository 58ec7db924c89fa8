// The load, narrow and store steps of each format. convert.go has the same
// conversions in Go, with the reasons why they work.

#define SPLAT64(name, value) \
	DATA name<>+0(SB)/8, $value;  \
	DATA name<>+8(SB)/8, $value;  \
	DATA name<>+16(SB)/8, $value; \
	DATA name<>+24(SB)/8, $value; \
	DATA name<>+32(SB)/8, $value; \
	DATA name<>+40(SB)/8, $value; \
	DATA name<>+48(SB)/8, $value; \
	DATA name<>+56(SB)/8, $value; \
	GLOBL name<>(SB), RODATA|NOPTR, $64
#define SPLAT32(name, value) SPLAT64(name, (value<<32|value))
#define SPLAT16(name, value) SPLAT32(name, (value<<16|value))

SPLAT64(nan64, 0x7fffffffffffffff)
SPLAT32(nan32, 0x7fffffff) // Also masks off the sign.
SPLAT32(nan16, 0x7fff)     // Also just under half of bfloat16's last place.
SPLAT32(nan8, 0x7f)
SPLAT32(infinity, 0x7f800000)
SPLAT32(one, 1)
SPLAT16(lowBytes, 0x00ff)

SPLAT16(e4m3LastPlace, 0x0080)
SPLAT16(e4m3SignCopy, 0x4000)
SPLAT32(e4m3Scale, 0x43800000)     // 256
SPLAT32(e4m3Limit, 0x43e00000)     // 448
SPLAT32(e4m3MinNormal, 0x3c800000) // 2^-6
SPLAT32(e4m3Anchor, (20<<23))

SPLAT32(e5m2Limit, 0x47600000)     // 57344
SPLAT32(e5m2MinNormal, 0x38800000) // 2^-14
SPLAT32(e5m2Anchor, (21<<23))
SPLAT32(e5m2Infinity, 0x7c)

// Predicates of VCMPPS and VCMPPD.
#define EQUAL     $0
#define UNORDERED $3

#define LOAD(mem, v) VMOVUPS mem, v
#define STORE(a, h, x, mem) VMOVUPS a, mem
#define STORE_HALF(a, h, x, mem) VMOVUPS h, mem

#define NARROW_F64(a, h, x) WHERE_PD(UNORDERED, a, a, nan64<>(SB), a)
#define NARROW_F32(a, h, x) WHERE_PS(UNORDERED, a, a, nan32<>(SB), a)

#define LOAD_F16(mem, v) VCVTPH2PS mem, v
#define NARROW_F16(a, h, x) \
	NARROW_F32(a, h, x); \
	VCVTPS2PH $0, a, h

#define LOAD_BF16(mem, v) \
	VPMOVZXWD mem, v; \
	VPSLLD    $16, v, v
#define NARROW_BF16(a, h, x) \
	VPSRLD $16, a, T0;                          \
	AND    one<>(SB), T0, T0;                   \
	VPADDD nan16<>(SB), T0, T0;                 \
	VPADDD a, T0, T0;                           \
	VPSRLD $16, T0, T0;                         \
	WHERE_PS(UNORDERED, a, a, nan16<>(SB), T0); \
	PACK_WORDS(T0, h)

#define LOAD_E5M2(mem, v) \
	VPMOVZXBW mem, INH;     \
	VPSLLW    $8, INH, INH; \
	VCVTPH2PS INH, v
#define LOAD_E4M3(mem, v) \
	VPMOVSXBW mem, INH;                      \
	VPSLLW    $7, INH, INH;                  \
	VPADDW    e4m3LastPlace<>(SB), INH, T0H; \
	VPAND     e4m3SignCopy<>(SB), T0H, T0H;  \
	VPXOR     T0H, INH, INH;                 \
	VCVTPH2PS INH, v;                        \
	VMULPS    e4m3Scale<>(SB), v, v

// ROUND_MAGNITUDE leaves the code in T0 and |a| in IN.
#define ROUND_MAGNITUDE(a, dropped, limit, minNormal, anchor) \
	AND     nan32<>(SB), a, IN;        \
	VPMINUD limit<>(SB), IN, T0;       \
	AND     infinity<>(SB), T0, T1;    \
	VPMAXUD minNormal<>(SB), T1, T1;   \
	VPADDD  anchor<>(SB), T1, T2;      \
	VADDPS  T2, T0, T0;                \
	VPSUBD  T2, T0, T0;                \
	VPSUBD  minNormal<>(SB), T1, T1;   \
	VPSRLD  $dropped, T1, T1;          \
	VPADDD  T1, T0, T0
#define SIGN_AND_PACK(a, x) \
	XOR    a, IN, T1;                          \
	VPSRLD $24, T1, T1;                        \
	OR     T1, T0, T0;                         \
	WHERE_PS(UNORDERED, a, a, nan8<>(SB), T0); \
	PACK_BYTES(T0, x)
#define NARROW_E4M3(a, h, x) \
	ROUND_MAGNITUDE(a, 20, e4m3Limit, e4m3MinNormal, e4m3Anchor); \
	SIGN_AND_PACK(a, x)
#define NARROW_E5M2(a, h, x) \
	ROUND_MAGNITUDE(a, 21, e5m2Limit, e5m2MinNormal, e5m2Anchor); \
	WHERE_PS(EQUAL, infinity<>(SB), IN, e5m2Infinity<>(SB), T0);  \
	SIGN_AND_PACK(a, x)
