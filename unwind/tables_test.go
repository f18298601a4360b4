package unwind

import (
	"os"
	"slices"
	"strings"
	"testing"

	"nativehook/elf"
)

const testSP = 0x1000

// testWalker has register n at 100+n, and word n of the stack at 1000+n.
func testWalker(arch *Arch) *walker {
	w := &walker{space: NewSpace(arch, nil), stackStart: testSP}
	for i := range uint64(256) {
		w.stack = append(w.stack, le.AppendUint64(nil, 1000+i)[:arch.WordSize]...)
	}
	for i := range w.values {
		w.values[i] = 100 + uint64(i)
	}
	w.values[arch.SP] = testSP
	return w
}

func TestExpressions(t *testing.T) {
	const lit = opLit0
	for name, tc := range map[string]struct {
		code []byte
		want int64
		end  End
	}{
		"a saved register":    {[]byte{opBreg0 + 7, 16, opDeref}, 1002, Complete},
		"a negative offset":   {[]byte{opBregx, 3, 0x7f}, 102, Complete},
		"one byte of memory":  {[]byte{opReg0 + 7, opDerefSize, 1}, 1000 & 0xff, Complete},
		"ld's rule for a PLT": {[]byte{opBreg0 + 7, 8, opBreg0 + 16, 8, lit + 15, opAnd, lit + 11, opGe, lit + 3, opShl, opPlus}, testSP + 16, Complete},
		"signed constants":    {[]byte{opConst1u + 1, 0xf8, opConsts, 0x7e, opDiv, opNeg}, -4, Complete},
		"wide constants":      {[]byte{opConst1u + 2, 0, 1, opConstu, 0x81, 1, opMinus, opPlusUconst, 3}, 130, Complete},
		"rotation":            {[]byte{lit + 1, lit + 2, lit + 3, opRot, opDrop, opSwap, opMinus}, -2, Complete},
		"copies":              {[]byte{lit + 5, lit + 7, opOver, opPick, 1, opMul, opDup, opPlus, lit + 8, opMod}, 6, Complete},
		"bits":                {[]byte{lit + 7, opNot, lit + 1, opShra, opAbs, lit + 1, opOr, lit + 3, opXor, lit + 1, opShr}, 3, Complete},
		"a branch":            {[]byte{lit + 9, lit + 1, lit + 2, opLt, opBra, 1, 0, lit + 4, opNop}, 9, Complete},
		"an endless loop":     {[]byte{opSkip, 0xfd, 0xff}, 0, Unsupported},
		"division by zero":    {[]byte{lit + 1, lit, opDiv}, 0, Unsupported},
		"an empty stack":      {[]byte{opPlus}, 0, Unsupported},
		"a wild read":         {[]byte{lit + 1, opDeref}, 0, MemoryInvalid},
	} {
		w := testWalker(AMD64)
		if got, _ := w.evaluate(tc.code, 0, false); int64(got) != tc.want || w.end != tc.end {
			t.Errorf("%s: got %d, %v; want %d, %v", name, int64(got), w.end, tc.want, tc.end)
		}
	}
}

func TestEHABIOpcodes(t *testing.T) {
	for name, tc := range map[string]struct {
		opcodes []byte
		pc, sp  uint64
	}{
		"a leaf":                   {[]byte{0xb0, 0x01}, 114, testSP},
		"add and subtract":         {[]byte{0x03, 0x40, 0xa8}, 1004, testSP + 20},
		"a large frame":            {[]byte{0xb2, 0x01, 0x84, 0x00}, 1130, testSP + 0x20c},
		"r0 and r1, then pc":       {[]byte{0xb1, 0x03, 0x88, 0x00}, 1002, testSP + 12},
		"floating-point registers": {[]byte{0xc9, 0x81, 0xd0, 0xb8, 0x84, 0x00}, 1009, testSP + 40},
		"sp from the stack":        {[]byte{0x86, 0x00}, 1001, 1000},
		"a base after a pop":       {[]byte{0xa8, 0x94, 0x00}, 1001, 1004},
		"a refusal":                {[]byte{0x80, 0x00}, 0, testSP},
		"a spare opcode":           {[]byte{0xff}, 0, testSP},
	} {
		w := testWalker(ARM)
		if pc, _ := w.step(ehabiRow(tc.opcodes), 0x500, true); pc != tc.pc || w.values[armSP] != tc.sp {
			t.Errorf("%s: pc %d, sp %#x; want %d, %#x", name, pc, w.values[armSP], tc.pc, tc.sp)
		}
	}
}

// ehFrame has one amd64 function at 0x100, of 0x100 bytes.
func ehFrame(augmentation string, instructions ...byte) []byte {
	entry := func(table, body []byte) []byte { return append(le.AppendUint32(table, uint32(len(body))), body...) }
	table := entry(nil, []byte("\x00\x00\x00\x00\x01"+augmentation+"\x00\x01\x78\x10\x01\x03\x0c\x07\x08\x90\x01"))
	header := le.AppendUint32(nil, uint32(len(table)+4))
	return entry(table, append(append(header, 0, 1, 0, 0, 0, 1, 0, 0, 0), instructions...))
}

func rowIn(table []byte, address uint64) *row {
	frames := &frameTable{Span: elf.Span{Bytes: table}, wordSize: 8}
	frames.scan()
	if f, ok := frames.find(address); ok {
		return f.rowAt(AMD64, address)
	}
	return nil
}

func TestRulesFromCFI(t *testing.T) {
	table := ehFrame("zR",
		cfaAdvanceLoc+1, cfaDefCFAOffset, 16, cfaOffset+6, 2,
		cfaAdvanceLoc1, 3, cfaDefCFARegister, 6, cfaRememberState,
		cfaAdvanceLoc2, 4, 0, cfaDefCFASF, 7, 0x7f, cfaRestore+6,
		cfaAdvanceLoc+1, cfaRestoreState,
		cfaAdvanceLoc+1, cfaDefCFARegister, 3,
		cfaAdvanceLoc+1, cfaDefCFARegister, 7, cfaRegister, 6, 12,
		cfaAdvanceLoc+1, cfaUndefined, 16,
		cfaAdvanceLoc+1, 0x3f)
	entry, framed := Rule{CFAOffset: 8, RAOffset: -8}, Rule{Base: 1, CFAOffset: 16, RAOffset: -8, FPOffset: [2]int32{-16}}
	for address, want := range map[uint64]Rule{
		0x100: entry,
		0x103: {CFAOffset: 16, RAOffset: -8, FPOffset: [2]int32{-16}},
		0x104: framed,
		0x108: entry,
		0x109: framed,
		0x10a: {Kind: RuleSlow},
		0x10b: {Kind: RuleSlow},
		0x10c: {Kind: RuleStop, End: Complete},
		0x1ff: {Kind: RuleStop, End: Unsupported},
	} {
		if got := AMD64.compact(rowIn(table, address)).Rule; got != want {
			t.Errorf("at %#x: got %+v, want %+v", address, got, want)
		}
	}
	if rowIn(table, 0xff) != nil || rowIn(table, 0x200) != nil {
		t.Error("an address outside the function has a row")
	}
}

func TestSignalFrameFromCFI(t *testing.T) {
	r := rowIn(ehFrame("zRS", cfaDefCFAExpression, 3, opBreg0+7, 8, opDeref, cfaExpression, 16, 2, opBreg0+7, 16, cfaValOffset, 3, 1), 0x100)
	w := testWalker(AMD64)
	pc, _ := w.step(r, 0x100, false)
	if got, want := []uint64{pc, w.values[7], w.values[3]}, []uint64{1002, 1001, 993}; !r.signal || !slices.Equal(got, want) {
		t.Errorf("signal %v; pc, sp and rbx are %d, want %d", r.signal, got, want)
	}
}

func FuzzTables(f *testing.F) {
	f.Add(ehFrame("zRS", cfaDefCFAExpression, 3, opBreg0+7, 8, opDeref, cfaRememberState, cfaRestoreState))
	f.Add([]byte{0xa8, 0x94, 0xb2, 0x81, 0x86, 0x00})
	f.Fuzz(func(_ *testing.T, data []byte) {
		if r := rowIn(data, 0x180); r != nil {
			AMD64.compact(r)
			testWalker(AMD64).step(r, 0x180, true)
		}
		testWalker(ARM64).evaluate(data, 0, true)
		testWalker(ARM).step(ehabiRow(data), 0x180, true)
		unpackOpcodes(data)
	})
}

// FuzzLibrary walks through a damaged library, from each address of its code in turn.
func FuzzLibrary(f *testing.F) {
	for _, name := range []string{"amd64 lld", "arm64 lld b-key", "arm lld"} {
		b := builds[name]
		for _, m := range b.run(f, b.compile(f), "main").mappings {
			if m.Offset == 0 && strings.HasSuffix(m.Path, "libtrail.so") {
				f.Add(must(os.ReadFile(m.Path)))
				break
			}
		}
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		file, err := elf.FromBytes("library", image)
		if err != nil {
			return
		}
		for _, arch := range []*Arch{AMD64, ARM64, ARM} {
			space, w := NewSpace(arch, func(Mapping) *elf.File { return file }), testWalker(arch)
			_, offset := file.Code()
			space.Map(Mapping{Start: 0x300, End: 0x700, Offset: offset, Path: "/library"})
			for pc := uint64(0x300); pc < 0x600; pc += 12 {
				w.values[arch.PC] = pc
				if frames, _ := space.Unwind(w.values[:], w.stack, Options{MaxFrames: 8, FromCall: pc%8 == 0}, nil); len(frames) < 1 || len(frames) > 8 {
					t.Fatalf("%d frames", len(frames))
				}
			}
		}
	})
}
