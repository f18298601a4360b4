// Package writer turns what the daemon has counted into a file: an .htrace that
// SmartPerf opens, the same batches as textproto, or the stock daemon's text.
//
// SmartPerf's parser has many demands, most of them silent; they are all met here,
// and docs/trace.md lists them. An Output belongs to one goroutine at a time.
package writer

import (
	"fmt"
	"path"

	"nativehook/elf"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

// An Output takes the recording of one or more processes. After an error it
// writes nothing more, and Interval and Close return that error.
type Output interface {
	// WantsChanges reports whether Change and NameMapping are to be called.
	WantsChanges() bool
	Change(p *Process, c *stats.Change)
	NameMapping(p *Process, ev *event.Event)
	// Interval writes what changed in the heap's current interval, and flushes.
	Interval(p *Process, s Status) error
	// Full reports that the file is at its size limit. The next Interval is then its last.
	Full() bool
	// Note adds a warning for whoever reads the report.
	Note(text string)
	Close() error
}

// A Process is one address space. The daemon appends to Frames as it meets new ones.
type Process struct {
	Info   *pb.Process
	Heap   *stats.Heap
	Frames []Frame  // by the ids in Heap.Stacks
	SPs    []uint64 // of the current event's frames, innermost first, when its stack was a snapshot

	written *processIDs
}

// A Module is one executable mapping of a file.
type Module struct {
	Path               string
	File               *elf.File // nil if it could not be read
	Start, End, Offset uint64
}

// A Frame is a place in the code.
type Frame struct {
	Module  *Module // nil outside every mapped file
	PC      uint64
	Address uint64 // in the module's file
	Exact   bool   // PC follows no call
	End     uint8  // why a stack ends here, if it does
	Script  string // an ArkTS function; Module.Path is then its source position
}

// Status is what an interval holds besides the heap's counters.
type Status struct {
	Time         int64 // on the clock of the events
	Elapsed      int64
	RSS          uint64
	Health       *pb.Health
	Reachability map[stats.SiteID]Reach
	Last         bool
}

// Reach splits a site's live bytes by how they can be reached.
type Reach struct{ Lost, IndirectlyLost, Reachable uint64 }

// A stack's root is why its unwinding ended, plus ExpandedRoot if it was completed
// from an earlier stack.
const ExpandedRoot stats.StackID = 16

// symbol returns the function that a frame is in. A return address may lie just
// past it, so that is looked up one byte earlier.
func (f *Frame) symbol() (elf.Symbol, bool) {
	switch {
	case f.Script != "":
		return elf.Symbol{Name: f.Script}, true
	case f.Module == nil || f.Module.File == nil:
		return elf.Symbol{}, false
	case f.Exact:
		return f.Module.File.Symbol(f.Address)
	}
	return f.Module.File.Symbol(f.Address - 1)
}

// A description is a frame in the terms of the stock formats.
type description struct {
	name, path           string // name is still mangled
	known                bool
	offset, symbolOffset uint64
}

func (f *Frame) describe() description {
	d := description{path: "[unknown]", offset: f.PC}
	if f.Module != nil {
		d.path = f.Module.Path
	}
	if symbol, ok := f.symbol(); ok {
		d.name, d.known, d.offset, d.symbolOffset = symbol.Name, true, symbol.Address, f.Address-symbol.Address
	} else {
		d.name = fmt.Sprintf("%s+%#x", path.Base(d.path), f.Address)
	}
	return d
}

// mappingLabel is the text by which the stock formats tell kinds of mapping apart.
func mappingLabel(site stats.Site) string {
	if site.Type == stats.FileMap && site.Tag != "" {
		return "FilePage:" + site.Tag
	}
	return site.Tag
}

const anonymousLabel = "Anonymous:"
