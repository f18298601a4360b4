package unwind

import (
	goelf "debug/elf"

	"nativehook/elf"
)

// tables finds rows in one file. Each table is prepared when it is first needed.
type tables struct {
	arch                *Arch
	file                *elf.File
	exidx               elf.Span
	ehFrame, debugFrame *frameTable
}

// find returns the row for the pc at an ELF address, or nil if the file has none.
// It reads mapped memory.
func (t *tables) find(pc uint64, exact bool) *row {
	site := Frame{PC: pc, Exact: exact}.Site()
	if t.ehFrame == nil {
		t.loadEHFrame()
	}
	f, described := t.ehFrame.find(site)
	// Reading the code would bring a large library into memory, so that is not done where
	// no trampoline can be: well inside a function that says that it is an ordinary one.
	const firstInstructions = 8
	if into := pc - f.start; !described || f.signal || into <= firstInstructions || into >= f.size {
		if r := t.signalTrampoline(pc); r != nil {
			return r
		}
		if !exact && t.startsContext(pc) {
			return &row{stop: true, end: Complete, trampoline: true}
		}
	}
	if described {
		return f.rowAt(t.arch, site)
	}
	if r := t.goRuntimeRow(pc); r != nil && !exact {
		return r
	}
	// EXIDX is right at every call, but not in a prologue or an epilogue.
	fromEXIDX := t.exidxRow(site, exact)
	if fromEXIDX != nil && !exact {
		return fromEXIDX
	}
	// Entries come before .debug_frame, which describes them as ordinary functions.
	if fromEXIDX == nil && t.isEntry(pc, exact) {
		return stopRow(Complete)
	}
	if t.debugFrame == nil {
		t.debugFrame = &frameTable{Span: t.file.DebugSection(".debug_frame"), wordSize: t.arch.WordSize, isDebug: true}
		t.debugFrame.scan()
	}
	if f, ok := t.debugFrame.find(site); ok {
		return f.rowAt(t.arch, site)
	}
	if exact && t.inPLT(pc) {
		return t.arch.leafRow()
	}
	return fromEXIDX
}

func (t *tables) loadEHFrame() {
	if t.arch == ARM {
		t.exidx = t.file.Segment(goelf.PT_ARM_EXIDX)
	}
	table := &frameTable{Span: t.file.Section(".eh_frame"), wordSize: t.arch.WordSize}
	t.ehFrame = table
	if address, ok := table.useHeader(t.file.Segment(goelf.PT_GNU_EH_FRAME)); ok && table.Bytes == nil {
		table.Span = elf.Span{Address: address, Bytes: t.file.From(address)}
	}
	if len(table.pairs) == 0 {
		table.scan()
		t.file.Release()
	}
}

// inPLT finds the stubs of calls between modules, which have no frame. Only GNU ld on amd64 describes them.
func (t *tables) inPLT(pc uint64) bool {
	for _, name := range []string{".plt", ".plt.sec", ".plt.got", ".iplt"} {
		if plt := t.file.Section(name); pc-plt.Address < uint64(len(plt.Bytes)) {
			return true
		}
	}
	return false
}
