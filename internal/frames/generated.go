package frames

import (
	"errors"
	"os"
	"slices"
	"time"

	"nativehook/internal/formats/perfmap"
	"nativehook/unwind"
)

// This file names generated code from the process's perf map.

// PerfMaps say where a process's generated code is named.
type PerfMaps struct {
	// Paths has the process's own map, and then those of the processes that it was forked from.
	Paths []string
	// NotBefore rules out an own map that an earlier process with the same number has left.
	NotBefore time.Time
}

type perfMap struct {
	perfmap.Map
	path      string
	file      *os.File // nil until it exists
	size      int64    // when it was last read
	isAtFault bool
}

type generated struct {
	maps    []*perfMap // nil until generated code is met
	named   map[generatedKey]uint32
	unnamed map[frameKey]unnamedFrame
	memory  *os.File // the process's, once a frame has lacked a name
	renamed []uint32
}

type generatedKey struct {
	perfmap.Function
	pc frameKey // 0 for a script's function, whose frames are one wherever its code lies
}

func (r *Resolver) entryAt(address uint64) (perfmap.Entry, bool) {
	if r.generated.maps == nil {
		r.ReadPerfMap()
	}
	for _, m := range r.generated.maps {
		if entry, found := m.Find(address); found {
			return entry, true
		}
	}
	return perfmap.Entry{}, false
}

func (r *Resolver) fixedFrame(pc uint64) unwind.FixedFrame {
	entry, _ := r.entryAt(pc)
	return entry.FixedFrame(pc)
}

// ReadPerfMap reads what the process has added to its map. It returns the map's path and size, which is 0 if there is none.
func (r *Resolver) ReadPerfMap() (path string, size int64) {
	g := &r.generated
	if g.maps == nil {
		g.maps = []*perfMap{}
		g.named = map[generatedKey]uint32{}
		g.unnamed = map[frameKey]unnamedFrame{}
		r.openPerfMaps(r.options.PerfMaps())
	}
	own := g.maps[0]
	r.update(own)
	if own.isAtFault {
		return "", 0
	}
	return own.path, own.size
}

// catchUpWithPerfMap comes before each stack of a client that knows nothing of perf maps. Our own
// client says when to read, since lines that are read sooner would rename the code of older events.
func (r *Resolver) catchUpWithPerfMap() {
	maps := r.generated.maps
	if r.rules == nil && len(maps) > 0 && maps[0].file != nil {
		r.update(maps[0])
	}
}

// openPerfMaps reads the ancestors' maps once: what they add later is not in this process.
func (r *Resolver) openPerfMaps(where PerfMaps) {
	for i, path := range where.Paths {
		m := &perfMap{path: path}
		r.generated.maps = append(r.generated.maps, m)
		if i > 0 {
			r.update(m)
		}
	}
	r.notBefore = where.NotBefore
}

func (r *Resolver) update(m *perfMap) {
	if m.file == nil {
		m.file = r.openPerfMap(m.path)
	}
	if m.file == nil || m.isAtFault {
		return
	}
	info, err := m.file.Stat()
	if err != nil || info.Size() == m.size {
		return
	}
	m.size = info.Size()
	hadBadLines := m.BadLines > 0
	replaced, err := m.Update(m.file)
	if err != nil {
		m.isAtFault = true
		r.notef("%s is read no further, so generated code may lack its name or have an older one: %v", m.path, err)
	}
	if m.BadLines > 0 && !hadBadLines {
		r.notef("%s has lines that are not START SIZE NAME, which are passed over", m.path)
	}
	var stale []span
	for _, old := range replaced {
		if r.space.Overlaps(old.Start, old.End) { // V8 lists bytecode too
			stale = append(stale, span{old.Start, old.End})
		}
	}
	r.forgetCode(stale)
	r.nameLateFrames()
}

// openPerfMap takes only a file of the process's own user, or of root, since anyone can make one in /tmp.
func (r *Resolver) openPerfMap(path string) *os.File {
	file, err := r.options.Process.OpenMapped(unwind.Mapping{Path: path})
	if err != nil {
		return nil
	}
	info, err := file.Stat()
	if err == nil && (info.ModTime().Before(r.notBefore) || !perfmap.IsOwnedBy(info, r.options.Process.Rights())) {
		err = errors.New("it is another process's")
	}
	if err != nil {
		_ = file.Close()
		return nil
	}
	return file
}

// A span is the addresses from start up to end.
type span struct{ start, end uint64 }

// forgetCode drops the rules and the frames of code that has changed. Each span costs a pass over
// all rules, so many are taken for one that covers them.
func (r *Resolver) forgetCode(stale []span) {
	const mostApart = 8
	if len(stale) > mostApart {
		all := stale[0]
		for _, s := range stale {
			all = span{min(all.start, s.start), max(all.end, s.end)}
		}
		stale = []span{all}
	}
	for _, s := range stale {
		r.space.Forget(s.start, s.end+1) // a call may be its last instruction
		r.forgetFrames()
		r.rules.remap(unwind.Mapping{Start: s.start, End: s.end})
	}
}

// generatedFrame returns the id of a pc that lies in no file.
func (r *Resolver) generatedFrame(pc uint64, exact bool) uint32 {
	g, key := &r.generated, keyOf(pc, exact)
	entry, isNamed := r.entryAt(unwind.Frame{PC: pc, Exact: exact}.Site())
	if !isNamed {
		if g.unnamed[key].id == 0 {
			g.unnamed[key] = unnamedFrame{r.table.add(Frame{PC: pc, Address: pc, Exact: exact}), g.codeAt(r.options.Process, pc)}
		}
		return g.unnamed[key].id
	}
	name := generatedKey{Function: entry.Function()}
	if name.Position == "" {
		name.pc = key
	}
	if g.named[name] == 0 {
		g.named[name] = r.table.add(named(Frame{PC: pc, Address: pc, Exact: exact}, name.Function))
	}
	return g.named[name]
}

func named(frame Frame, function perfmap.Function) Frame {
	if function.Position == "" {
		frame.Generated = function.Name
		return frame
	}
	return Frame{Script: function.Name, Module: &Module{Path: function.Position}, End: frame.End, NoTable: frame.NoTable}
}

// nameLateFrames serves a runtime that writes its map after the code has run, as the JVM does at its exit.
func (r *Resolver) nameLateFrames() {
	g := &r.generated
	var stale []span
	for key, unnamed := range g.unnamed {
		frame := &r.table.Frames[unnamed.id]
		entry, isNamed := r.entryAt(unwind.Frame{PC: frame.PC, Exact: frame.Exact}.Site())
		if !isNamed {
			continue
		}
		delete(g.unnamed, key)
		isReplaced := unnamed.code.wasReplacedBy(sampleCode(g.memory, frame.PC))
		if isReplaced || entry.FixedFrame(frame.PC).Bytes != 0 { // its rule was another code's, or a wrong guess
			stale = append(stale, span{entry.Start, entry.End})
		}
		if !isReplaced {
			*frame = named(*frame, entry.Function())
			g.renamed = append(g.renamed, unnamed.id)
		}
	}
	r.forgetCode(stale)
}

// LookForNames reads the perf map, if some generated code still lacks a name.
func (r *Resolver) LookForNames() {
	if len(r.generated.unnamed) > 0 {
		r.forgetCode(r.generated.dropReplaced(r.table))
		r.ReadPerfMap()
	}
}

// Renamed returns the frames that have got their names late, and have not been written since.
func (r *Resolver) Renamed() []uint32 { return slices.Sorted(slices.Values(r.generated.renamed)) }

// Written says that the frames so far are in the file with their names. It gives back memory.
func (r *Resolver) Written() {
	r.generated.renamed = nil
	r.table.releasePages()
}

// HasPerfMap reports whether a map has named any generated code.
func (r *Resolver) HasPerfMap() bool {
	return slices.ContainsFunc(r.generated.maps, func(m *perfMap) bool { return m.Len() > 0 })
}

// Close closes the perf maps, and gives back the table of stacks.
func (r *Resolver) Close() {
	r.table.Stacks.Close()
	_ = r.generated.memory.Close() // a nil file is fine
	for _, m := range r.generated.maps {
		_ = m.file.Close() // a nil file is fine
	}
}
