#include "go_asm.h"
#include "textflag.h"
#include "loop_amd64.h"

// func runKernel(kernel uintptr, j *job, off, end int)
TEXT ·runKernel(SB), NOSPLIT, $0-32
	MOVQ j+8(FP), PTR
	MOVQ job_srcs(PTR), SRCS
	MOVQ (job_srcs+8)(PTR), NSRCS
	MOVQ job_dsts(PTR), DSTS
	MOVQ (job_dsts+8)(PTR), NDSTS
	MOVQ job_scales(PTR), SCALES
	MOVQ off+16(FP), OFF
	MOVQ end+24(FP), LIMIT
	MOVQ kernel+0(FP), PTR
	JMP  PTR

// func getMXCSR() uint32
TEXT ·getMXCSR(SB), NOSPLIT, $0-4
	STMXCSR ret+0(FP)
	RET

// func setMXCSR(mode uint32)
TEXT ·setMXCSR(SB), NOSPLIT, $0-4
	LDMXCSR mode+0(FP)
	RET
