package unwind

import "bytes"

// The call frame instructions of DWARF 5, section 6.4.2, and GNU's additions.
const (
	cfaNop = iota
	cfaSetLoc
	cfaAdvanceLoc1
	cfaAdvanceLoc2
	cfaAdvanceLoc4
	cfaOffsetExtended
	cfaRestoreExtended
	cfaUndefined
	cfaSameValue
	cfaRegister
	cfaRememberState
	cfaRestoreState
	cfaDefCFA
	cfaDefCFARegister
	cfaDefCFAOffset
	cfaDefCFAExpression
	cfaExpression
	cfaOffsetExtendedSF
	cfaDefCFASF
	cfaDefCFAOffsetSF
	cfaValOffset
	cfaValOffsetSF
	cfaValExpression

	cfaNegateRAStateWithPC = 0x2c
	cfaNegateRAState       = 0x2d
	cfaArgsSize            = 0x2e
	cfaNegativeOffset      = 0x2f

	// These keep an operand in their low six bits.
	cfaAdvanceLoc = 0x40
	cfaOffset     = 0x80
	cfaRestore    = 0xc0
)

const (
	maxRememberedStates = 64
	maxExpressionSize   = 1024
)

// A cfiMachine runs call frame instructions up to one address.
type cfiMachine struct {
	*fde
	cfiState
	initial    registerSet
	remembered []cfiState
	location   uint64
}

type cfiState struct {
	cfa   recipe
	saved registerSet
}

// rowAt returns the row for an address that f covers.
func (f *fde) rowAt(arch *Arch, address uint64) *row {
	m := cfiMachine{fde: f, location: f.start}
	ok := m.run(f.cie.instructions, address)
	m.initial = m.saved
	if !ok || !m.run(f.instructions, address) || f.returnColumn >= uint64(arch.Registers) {
		return stopRow(Unsupported)
	}
	if m.saved[f.returnColumn].kind == undefined {
		return stopRow(Complete)
	}
	clear(m.saved[arch.Registers:])
	return &row{cfa: m.cfa, saved: m.saved.list(), returnColumn: int(f.returnColumn), signal: f.signal, trampoline: f.signal}
}

func (m *cfiMachine) run(c cursor, target uint64) bool {
	for len(c.rest) > 0 && m.location <= target {
		if !m.execute(&c) {
			return false
		}
	}
	return !c.failed
}

// set ignores the registers that no walk needs, such as the floating-point ones.
func (m *cfiMachine) set(register uint64, r recipe) {
	if register < maxRegisters {
		m.saved[register] = r
	}
}

func (m *cfiMachine) restore(register uint64) {
	if register < maxRegisters {
		m.saved[register] = m.initial[register]
	}
}

func (m *cfiMachine) factored(kind recipeKind, offset int64) recipe {
	return recipe{kind: kind, offset: offset * m.dataAlignment}
}

func registerRecipe(register uint64, offset int64) recipe {
	return recipe{kind: inRegister, register: uint8(min(register, maxRegisters)), offset: offset}
}

// expressionRecipe copies the expression, so that a row outlives a truncated file.
func expressionRecipe(kind recipeKind, c *cursor) recipe {
	expression := c.take(c.uleb())
	if len(expression) > maxExpressionSize {
		c.failed, expression = true, nil
	}
	return recipe{kind: kind, expression: bytes.Clone(expression)}
}

func (m *cfiMachine) execute(c *cursor) bool {
	op := c.byte()
	operand := uint64(op & 0x3f)
	if op >= cfaAdvanceLoc {
		op &= 0xc0
	}
	switch op {
	case cfaNop, cfaNegateRAState, cfaNegateRAStateWithPC: // every return address is stripped, signed or not
	case cfaArgsSize:
		c.uleb()
	case cfaSetLoc:
		m.location = c.pointer(m.pointerEncoding)
	case cfaAdvanceLoc:
		m.location += operand * m.codeAlignment
	case cfaAdvanceLoc1, cfaAdvanceLoc2, cfaAdvanceLoc4:
		m.location += c.unsigned(1<<(op-cfaAdvanceLoc1)) * m.codeAlignment
	case cfaOffset:
		m.set(operand, m.factored(atOffset, int64(c.uleb())))
	case cfaOffsetExtended:
		m.set(c.uleb(), m.factored(atOffset, int64(c.uleb())))
	case cfaNegativeOffset:
		m.set(c.uleb(), m.factored(atOffset, -int64(c.uleb())))
	case cfaOffsetExtendedSF:
		m.set(c.uleb(), m.factored(atOffset, c.sleb()))
	case cfaValOffset:
		m.set(c.uleb(), m.factored(isOffset, int64(c.uleb())))
	case cfaValOffsetSF:
		m.set(c.uleb(), m.factored(isOffset, c.sleb()))
	case cfaRestore:
		m.restore(operand)
	case cfaRestoreExtended:
		m.restore(c.uleb())
	case cfaUndefined:
		m.set(c.uleb(), recipe{kind: undefined})
	case cfaSameValue:
		m.set(c.uleb(), recipe{})
	case cfaRegister:
		m.set(c.uleb(), registerRecipe(c.uleb(), 0))
	case cfaExpression:
		m.set(c.uleb(), expressionRecipe(atExpression, c))
	case cfaValExpression:
		m.set(c.uleb(), expressionRecipe(isExpression, c))
	case cfaRememberState:
		m.remembered = append(m.remembered, m.cfiState)
		return len(m.remembered) <= maxRememberedStates
	case cfaRestoreState:
		last := len(m.remembered) - 1
		if last < 0 {
			return false
		}
		m.cfiState = m.remembered[last]
		m.remembered = m.remembered[:last]
	case cfaDefCFA:
		m.cfa = registerRecipe(c.uleb(), int64(c.uleb()))
	case cfaDefCFASF:
		m.cfa = registerRecipe(c.uleb(), c.sleb()*m.dataAlignment)
	case cfaDefCFARegister:
		m.cfa = registerRecipe(c.uleb(), m.cfa.offset)
	case cfaDefCFAOffset:
		m.cfa.offset = int64(c.uleb())
	case cfaDefCFAOffsetSF:
		m.cfa.offset = c.sleb() * m.dataAlignment
	case cfaDefCFAExpression:
		m.cfa.kind = isExpression
		m.cfa.expression = expressionRecipe(isExpression, c).expression
	default:
		return false
	}
	return true
}
