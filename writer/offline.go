package writer

import (
	goelf "debug/elf"
	"encoding/binary"
	"slices"

	"nativehook/elf"
	"nativehook/internal/frames"
)

// In offline mode a stack is a list of addresses, which SmartPerf names from the maps
// and symbol tables in the trace. It knows one address space for the whole file, and
// goes wrong when a mapping overlaps or touches an older one. So a module whose
// addresses are taken, by an unloaded library or another process, is moved to unused ones.

const (
	spareAddresses = 0x0100_0000_0000_0000
	scriptFrame    = 0xfffffe0000000000 // plus the id of a FrameMap
)

type offlineMaps struct {
	bases  map[Module]uint64
	taken  [][2]uint64
	tables map[*elf.File]offlineTable
	spare  uint64
}

// An offlineTable can serve further mappings of its file, as long as they ascend.
type offlineTable struct {
	pathID uint32
	last   uint64
}

func newOfflineMaps() offlineMaps {
	return offlineMaps{bases: map[Module]uint64{}, tables: map[*elf.File]offlineTable{}, spare: spareAddresses}
}

// offlineAddress returns the address by which SmartPerf will give a frame our name for it.
func (t *Trace) offlineAddress(p *Process, f *Frame, name *frames.Name, id uint32) uint64 {
	if f.Script != "" {
		return scriptFrame | uint64(id)
	}
	module := Module{Path: "[unknown]", Start: f.PC &^ 0xfff, End: f.PC&^0xfff + 0x1000}
	if f.Module != nil {
		module = *f.Module
	}
	base, written := t.ids.offline.bases[module]
	if !written {
		base = t.defineMapping(p, module)
	}
	ip := f.PC - module.Start + base
	// SmartPerf does not step back from a return address, which may be the next function's first.
	if name.PastEnd {
		ip--
	}
	return ip
}

func (t *Trace) defineMapping(p *Process, module Module) (base uint64) {
	o, size := &t.ids.offline, module.End-module.Start
	base = module.Start
	if base == 0 || slices.ContainsFunc(o.taken, func(r [2]uint64) bool { return r[0] < module.End && module.Start < r[1] }) {
		base, o.spare = o.spare, o.spare+size+0x1000
	} else {
		o.taken = append(o.taken, [2]uint64{module.Start, module.End})
	}
	o.bases[module] = base

	table, reusable := o.tables[module.File]
	if !reusable || module.File == nil || base < table.last {
		table.pathID = t.newPathID(p, module.Path)
		t.defineSymbols(p, table.pathID, module.File)
	}
	o.tables[module.File] = offlineTable{table.pathID, base}

	b, m := openMessage(t.batch, 0, mapsInfo)
	b = appendUint(appendUint(b, 1, uint64(p.Info.Pid)), 2, base)
	b = appendUint(appendUint(b, 3, base+size-1), 4, module.Offset) // one short, so as not to touch the next
	t.batch = m.close(appendUint(b, 5, uint64(table.pathID)))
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
			symbols = binary.LittleEndian.AppendUint32(symbols, uint32(len(names)))
			symbols = append(symbols, goelf.ST_INFO(goelf.STB_GLOBAL, goelf.STT_FUNC), 0, 1, 0)
			symbols = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(symbols, s.Address), max(1, s.Size))
			names = append(append(names, s.Name...), 0)
		}
	}
	b, m := openMessage(t.batch, 0, symbolTable)
	b = appendUint(appendUint(appendUint(b, 1, uint64(pathID)), 2, address), 3, offset)
	b = appendString(appendString(appendUint(b, 4, goelf.Sym64Size), 5, symbols), 6, names)
	t.batch = m.close(appendUint(b, 7, uint64(p.Info.Pid)))
}
