package writer

import (
	goelf "debug/elf"
	"encoding/binary"
	"slices"

	"nativehook/elf"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/frames"
)

// In offline mode a stack is a list of addresses, which SmartPerf names from the maps and
// symbol tables in the trace. It knows one address space for the whole file, and erases older
// mappings when a new one overlaps them, touches them, or lies between two with one path id.
//
// So each piece of code is mapped once, with a path id of its own. Another process's frames in
// that code are given addresses in the same mapping. Code whose addresses are taken, by an
// unloaded library or another program, is moved to unused ones.

const (
	spareAddresses = 0x0100_0000_0000_0000
	scriptFrame    = 0xfffffe0000000000 // plus the id of a FrameMap
	pageBytes      = 0x1000
)

type offlineMaps struct {
	bases map[code]uint64
	taken []addressRange
	spare uint64
}

// code is a module wherever it is mapped.
type code struct {
	path         string
	file         *elf.File
	offset, size uint64
	start        uint64 // only without a file, when nothing else tells two apart
}

type addressRange struct{ start, end uint64 }

func newOfflineMaps() offlineMaps {
	return offlineMaps{bases: map[code]uint64{}, spare: spareAddresses}
}

func codeOf(module *frames.Module) code {
	c := code{path: module.Path, file: module.File, offset: module.Offset, size: module.End - module.Start}
	if module.File == nil {
		c.start = module.Start
	}
	return c
}

// offlineAddress returns the address by which SmartPerf will give a frame our name for it.
func (t *Trace) offlineAddress(p *Process, f *frames.Frame, name *frames.Name, id uint32) uint64 {
	if f.Script != "" {
		return scriptFrame | uint64(id)
	}
	module := f.Module
	if module == nil {
		page := f.PC &^ (pageBytes - 1)
		module = &frames.Module{Path: "[unknown]", Start: page, End: page + pageBytes}
	}
	base, written := t.ids.offline.bases[codeOf(module)]
	if !written {
		base = t.defineMapping(p, module)
	}
	address := f.PC - module.Start + base
	if name.PastEnd {
		// SmartPerf does not step back from a return address, which may be the next function's first.
		address--
	}
	return address
}

func (t *Trace) defineMapping(p *Process, module *frames.Module) (base uint64) {
	base = t.ids.offline.place(module)
	pathID := t.newPathID(p, module.Path)
	t.defineSymbols(p, pathID, module.File)

	last := base + module.End - module.Start - 1 // one short of the end, so as not to touch the next
	b, m := openMessage(t.batch, 0, field.NativeHookDataMapsInfo)
	b = appendUint(b, field.MapsInfoPid, uint64(p.Info.Pid))
	b = appendUint(b, field.MapsInfoStart, base)
	b = appendUint(b, field.MapsInfoEnd, last)
	b = appendUint(b, field.MapsInfoOffset, module.Offset)
	b = appendUint(b, field.MapsInfoFilePathId, uint64(pathID))
	t.batch = m.close(b)
	return base
}

// place returns where a module starts in the trace: at its own address, if that is free.
func (o *offlineMaps) place(module *frames.Module) (base uint64) {
	overlaps := func(r addressRange) bool { return r.start < module.End && module.Start < r.end }
	if module.Start == 0 || slices.ContainsFunc(o.taken, overlaps) {
		base = o.spare
		o.spare += module.End - module.Start + pageBytes
	} else {
		base = module.Start
		o.taken = append(o.taken, addressRange{module.Start, module.End})
	}
	o.bases[codeOf(module)] = base
	return base
}

// defineSymbols writes a table of the file's functions. Even an unreadable file needs
// one, or its frames lose their addresses.
func (t *Trace) defineSymbols(p *Process, pathID uint32, file *elf.File) {
	symbols, names := make([]byte, goelf.Sym64Size), []byte{0}
	var address, offset uint64
	if file != nil {
		address, offset = file.Code()
		for s := range file.Symbols() {
			symbols = appendSymbol(symbols, s, len(names))
			names = append(names, s.Name...)
			names = append(names, 0)
		}
	}
	b, m := openMessage(t.batch, 0, field.NativeHookDataSymbolTab)
	b = appendUint(b, field.SymbolTableFilePathId, uint64(pathID))
	b = appendUint(b, field.SymbolTableTextExecVaddr, address)
	b = appendUint(b, field.SymbolTableTextExecVaddrFileOffset, offset)
	b = appendUint(b, field.SymbolTableSymEntrySize, goelf.Sym64Size)
	b = appendString(b, field.SymbolTableSymTable, symbols)
	b = appendString(b, field.SymbolTableStrTable, names)
	b = appendUint(b, field.SymbolTablePid, uint64(p.Info.Pid))
	t.batch = m.close(b)
}

// appendSymbol appends an Elf64_Sym.
func appendSymbol(b []byte, s elf.Symbol, nameOffset int) []byte {
	const anySection = 1
	b = binary.LittleEndian.AppendUint32(b, uint32(nameOffset))
	b = append(b, goelf.ST_INFO(goelf.STB_GLOBAL, goelf.STT_FUNC), 0)
	b = binary.LittleEndian.AppendUint16(b, anySection)
	b = binary.LittleEndian.AppendUint64(b, s.Address)
	return binary.LittleEndian.AppendUint64(b, max(1, s.Size))
}
