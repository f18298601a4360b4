package unwind

// A row says how to get the caller's registers at one pc. Every kind of table decodes to it.
type row struct {
	cfa          recipe // inRegister or isExpression
	saved        []savedRegister
	returnColumn int // the register whose value in the caller is the caller's pc

	stop       bool // the stack ends here
	end        End  // why it does
	signal     bool // the caller was interrupted, so its pc is exact
	trampoline bool // the pc itself is exact, although it was found as a return address

	// Steps that recipes cannot express:
	frameRecord bool   // arm64 code without tables: follow x29
	leavesStack bool   // with frameRecord: the caller is on a goroutine's stack
	sigpage     bool   // arm's signal page, whose code cannot be read
	ehabi       []byte // EXIDX opcodes that load sp from the stack
}

type savedRegister struct {
	register int
	recipe
}

// A recipe gives one value of the caller.
type recipe struct {
	kind       recipeKind
	register   uint8
	offset     int64
	expression []byte
}

type recipeKind uint8

const (
	unchanged    recipeKind = iota
	undefined               // the value is lost
	atOffset                // in memory at CFA+offset
	isOffset                // CFA+offset itself
	inRegister              // register+offset
	atExpression            // in memory where the expression says
	isExpression            // the expression's value itself
)

func stopRow(end End) *row { return &row{stop: true, end: end} }

// leafRow is the row at a function's first instruction.
func (a *Arch) leafRow() *row {
	r := &row{cfa: recipe{kind: inRegister, register: uint8(a.SP)}, returnColumn: a.link}
	if !a.hasLinkRegister() {
		r.cfa.offset = 8
		r.saved = []savedRegister{{a.PC, recipe{kind: atOffset, offset: -8}}}
	}
	return r
}

// signalRow reloads every register from a block at sp+offset, in the kernel's order.
func (a *Arch) signalRow(offset int64) *row {
	r := &row{cfa: recipe{kind: inRegister, register: uint8(a.SP), offset: offset}, returnColumn: a.PC, signal: true, trampoline: true}
	for slot := range a.Registers {
		register := slot
		if a == AMD64 {
			register = [...]int{8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16}[slot]
		}
		r.saved = append(r.saved, savedRegister{register, recipe{kind: atOffset, offset: int64(slot * a.WordSize)}})
	}
	return r
}

func (r *row) ruleFor(register int) recipe {
	for _, s := range r.saved {
		if s.register == register {
			return s.recipe
		}
	}
	return recipe{}
}

// A registerSet is a row's recipes while they are being worked out.
type registerSet [maxRegisters]recipe

func (set *registerSet) list() []savedRegister {
	saved := make([]savedRegister, 0, maxRegisters) // on the stack
	for register := range set {
		if set[register].kind != unchanged {
			saved = append(saved, savedRegister{register, set[register]})
		}
	}
	return append([]savedRegister(nil), saved...)
}
