#include "textflag.h"

// func Prefetch(a, b, c, d unsafe.Pointer)
TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVW a+0(FP), R0
	PLD (R0)
	MOVW b+4(FP), R0
	PLD (R0)
	MOVW c+8(FP), R0
	PLD (R0)
	MOVW d+12(FP), R0
	PLD (R0)
	RET
