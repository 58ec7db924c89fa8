// The one loop that every kernel is an instance of.

// runKernel loads these and jumps to the kernel, which returns for it.
#define SRCS   R8
#define NSRCS  R9
#define DSTS   R10
#define NDSTS  R11
#define SCALES R12
#define OFF    AX
#define LIMIT  BX

// The buffer being visited, and its index in SRCS or DSTS.
#define PTR DX
#define IDX CX

// Vector registers have a name for each width: A0 is a whole accumulator, H0 its
// low half and X0 its low 128 bits. The including file defines A0-A3, H0-H3, the
// incoming vector IN (INH), the scale or divisor K (KX), and the scratch
// registers T0-T2 (T0H).

// ONE and FOUR repeat a step over that many accumulators. w is the number of
// bytes in memory that make up one accumulator.
#define ONE(step, f, g, w) step(f, g, (PTR)(OFF*1), A0, H0, X0)
#define FOUR(step, f, g, w) \
	ONE(step, f, g, w);                        \
	step(f, g, (1*w)(PTR)(OFF*1), A1, H1, X1); \
	step(f, g, (2*w)(PTR)(OFF*1), A2, H2, X2); \
	step(f, g, (3*w)(PTR)(OFF*1), A3, H3, X3)

#define START(load, first, mem, a, h, x)   load(mem, a); first(a)
#define TAKE(load, combine, mem, a, h, x)  load(mem, IN); combine(a)
#define FINISH(last, narrow, mem, a, h, x) last(a); narrow(a, h, x)
#define WRITE(store, unused, mem, a, h, x) store(a, h, x, mem)

// PASS advances OFF by count accumulators at a time for as long as they fit.
#define PASS(each, count, top, source, sourced, dest, done, w, load, narrow, store, scale, first, combine, divisor, last) \
top:                               \
	LEAQ (count*w)(OFF), SI;       \
	CMPQ SI, LIMIT;                \
	JGT  done;                     \
	XORL IDX, IDX;                 \
	MOVQ (SRCS), PTR;              \
	scale();                       \
	each(START, load, first, w);   \
	JMP  sourced;                  \
source:                            \
	MOVQ (SRCS)(IDX*8), PTR;       \
	scale();                       \
	each(TAKE, load, combine, w);  \
sourced:                           \
	INCQ IDX;                      \
	CMPQ IDX, NSRCS;               \
	JLT  source;                   \
	divisor();                     \
	each(FINISH, last, narrow, w); \
	XORL IDX, IDX;                 \
dest:                              \
	MOVQ (DSTS)(IDX*8), PTR;       \
	each(WRITE, store, store, w);  \
	INCQ IDX;                      \
	CMPQ IDX, NDSTS;               \
	JLT  dest;                     \
	MOVQ SI, OFF;                  \
	JMP  top;                      \
done:

// KERNEL joins a format to an operator. The format is
//
//	load(mem, v)         read w bytes and widen them into v
//	narrow(a, h, x)      turn an accumulator into w bytes, in its own register
//	store(a, h, x, mem)  write those bytes
//
// and the operator is
//
//	scale()     before each source: set K
//	first(a)    after the first source is loaded
//	combine(a)  take in IN, which it may overwrite
//	divisor()   after the last source: set K
//	last(a)     before narrowing
#define KERNEL(name, w, load, narrow, store, scale, first, combine, divisor, last) \
TEXT name<>(SB), NOSPLIT, $0; \
	PASS(FOUR, 4, top4, source4, sourced4, dest4, done4, w, load, narrow, store, scale, first, combine, divisor, last); \
	PASS(ONE, 1, top1, source1, sourced1, dest1, done1, w, load, narrow, store, scale, first, combine, divisor, last); \
	VZEROUPPER; \
	RET

// Steps that do nothing, by their number of arguments.
#define SKIP0()
#define SKIP1(a)
#define SKIP3(a, h, x)
