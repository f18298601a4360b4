package unwind

// The operations of DWARF 5, section 2.5, that unwind tables may use.
const (
	opDeref      = 0x06
	opConst1u    = 0x08 // then 1s, 2u, 2s, 4u, 4s, 8u
	opConst8s    = 0x0f
	opConstu     = 0x10
	opConsts     = 0x11
	opDup        = 0x12
	opDrop       = 0x13
	opOver       = 0x14
	opPick       = 0x15
	opSwap       = 0x16
	opRot        = 0x17
	opAbs        = 0x19
	opAnd        = 0x1a
	opDiv        = 0x1b
	opMinus      = 0x1c
	opMod        = 0x1d
	opMul        = 0x1e
	opNeg        = 0x1f
	opNot        = 0x20
	opOr         = 0x21
	opPlus       = 0x22
	opPlusUconst = 0x23
	opShl        = 0x24
	opShr        = 0x25
	opShra       = 0x26
	opXor        = 0x27
	opBra        = 0x28
	opEq         = 0x29
	opGe         = 0x2a
	opGt         = 0x2b
	opLe         = 0x2c
	opLt         = 0x2d
	opNe         = 0x2e
	opSkip       = 0x2f
	opLit0       = 0x30
	opReg0       = 0x50
	opBreg0      = 0x70
	opRegx       = 0x90
	opBregx      = 0x92
	opDerefSize  = 0x94
	opNop        = 0x96
)

const maxExpressionSteps = 1000 // an expression can loop

// An evaluator is DWARF's stack machine. Any fault of the expression sets code.failed.
type evaluator struct {
	whole  []byte
	code   cursor
	stack  [32]uint64
	height int
	mask   uint64
}

func (e *evaluator) push(value uint64) {
	if e.height == len(e.stack) {
		e.code.failed = true
		return
	}
	e.stack[e.height] = value & e.mask
	e.height++
}

func (e *evaluator) peek(depth int) uint64 {
	if depth >= e.height {
		e.code.failed = true
		return 0
	}
	return e.stack[e.height-1-depth]
}

func (e *evaluator) pop() uint64 {
	value := e.peek(0)
	e.height = max(0, e.height-1)
	return value
}

func (e *evaluator) signed(value uint64) int64 {
	if e.code.wordSize == 4 {
		return int64(int32(value))
	}
	return int64(value)
}

func (w *walker) evaluate(expression []byte, cfa uint64, pushCFA bool) (uint64, bool) {
	arch := w.space.arch
	e := evaluator{whole: expression, code: cursor{rest: expression, wordSize: arch.WordSize}, mask: arch.wordMask()}
	if pushCFA {
		e.push(cfa)
	}
	for steps := 0; len(e.code.rest) > 0 && !e.code.failed; steps++ {
		if steps == maxExpressionSteps {
			return w.fail(Unsupported, 0)
		}
		if !e.execute(w) {
			return 0, false
		}
	}
	if value := e.pop(); !e.code.failed {
		return value, true
	}
	return w.fail(Unsupported, 0)
}

// execute runs one operation. It returns false if w could not supply a value.
func (e *evaluator) execute(w *walker) bool {
	c := &e.code
	var value uint64
	var ok bool
	switch op := c.byte(); {
	case op >= opReg0 && op < opBreg0:
		value, ok = w.register(int(op - opReg0))
	case op >= opBreg0 && op < opRegx:
		value, ok = w.register(int(op - opBreg0))
		value += uint64(c.sleb())
	case op == opRegx, op == opBregx:
		value, ok = w.register(int(min(c.uleb(), maxRegisters)))
		if op == opBregx {
			value += uint64(c.sleb())
		}
	case op == opDeref, op == opDerefSize:
		value, ok = w.read(e.pop())
		if op == opDerefSize {
			value &= 1<<(8*uint(c.byte())) - 1
		}
	default:
		e.compute(op)
		return true
	}
	e.push(value)
	return ok
}

// compute runs an operation that needs neither registers nor memory.
func (e *evaluator) compute(op byte) {
	c := &e.code
	switch {
	case op >= opLit0 && op < opReg0:
		e.push(uint64(op - opLit0))
		return
	case op >= opConst1u && op <= opConst8s:
		if size := 1 << ((op - opConst1u) / 2); op%2 == 0 {
			e.push(c.unsigned(size))
		} else {
			e.push(c.signed(size))
		}
		return
	}
	switch op {
	case opNop:
	case opConstu:
		e.push(c.uleb())
	case opConsts:
		e.push(uint64(c.sleb()))
	case opDup:
		e.push(e.peek(0))
	case opOver:
		e.push(e.peek(1))
	case opPick:
		e.push(e.peek(int(c.byte())))
	case opDrop:
		e.pop()
	case opSwap:
		top, second := e.pop(), e.pop()
		e.push(top)
		e.push(second)
	case opRot:
		top := e.pop()
		second := e.pop()
		third := e.pop()
		e.push(top)
		e.push(third)
		e.push(second)
	case opAbs:
		value := e.signed(e.pop())
		e.push(uint64(max(value, -value)))
	case opNeg:
		e.push(-e.pop())
	case opNot:
		e.push(^e.pop())
	case opPlusUconst:
		e.push(e.pop() + c.uleb())
	case opSkip, opBra:
		distance := c.signed(2)
		if op == opSkip || e.pop() != 0 {
			target := c.address + distance
			c.rest, c.address = e.whole, 0
			c.take(target)
		}
	default:
		right, left := e.pop(), e.pop()
		e.push(e.binary(op, left, right))
	}
}

func (e *evaluator) binary(op byte, left, right uint64) uint64 {
	a, b := e.signed(left), e.signed(right)
	switch {
	case op == opAnd:
		return left & right
	case op == opOr:
		return left | right
	case op == opXor:
		return left ^ right
	case op == opPlus:
		return left + right
	case op == opMinus:
		return left - right
	case op == opMul:
		return left * right
	case op == opDiv && right != 0:
		return uint64(a / b)
	case op == opMod && right != 0:
		return left % right
	case op == opShl:
		return left << right
	case op == opShr:
		return left >> right
	case op == opShra:
		return uint64(a >> right)
	case op < opEq || op > opNe:
		e.code.failed = true
	case op == opEq && a == b, op == opGe && a >= b, op == opGt && a > b, op == opLe && a <= b, op == opLt && a < b, op == opNe && a != b:
		return 1
	}
	return 0
}
