#include "textflag.h"

// func touch(word *atomic.Uint32)
TEXT ·touch(SB), NOSPLIT, $0-8
	MOVQ word+0(FP), AX
	LOCK
	ORL  $0, (AX)
	RET

// func peek(word *atomic.Uint32)
TEXT ·peek(SB), NOSPLIT, $0-8
	MOVQ word+0(FP), AX
	MOVL (AX), AX
	RET
