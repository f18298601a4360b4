package frames

import (
	"nativehook/elf"
	"nativehook/internal/stacks"
	"nativehook/unwind"
)

// Two frame ids stand for no frame.
const (
	hiddenFrame   = 0 // in our own client
	unmappedFrame = 1 // in no mapping, which ends a stack
)

// A Table numbers the frames and the stacks of one process. Only its Resolver changes it.
type Table struct {
	Frames []Frame // by the ids in Stacks
	Stacks *stacks.Table
	// SPs are the stack pointers of the current event's frames, innermost first, if its stack was a copy.
	SPs []uint64

	modules map[Module]*module // kept for good, so that a library loaded again has the same ids

	framesSinceRelease map[*elf.File]int
}

type module struct {
	Module
	frames map[frameKey]uint32
}

// A frameKey is a pc, and whether it is exact. It is never 0.
type frameKey uint64

func keyOf(pc uint64, exact bool) frameKey {
	if exact {
		return frameKey(pc<<2 | 3)
	}
	return frameKey(pc<<2 | 1)
}

func newTable() *Table {
	t := &Table{Stacks: stacks.NewTable(), modules: map[Module]*module{}, framesSinceRelease: map[*elf.File]int{}}
	t.add(Frame{})                              // hiddenFrame
	t.add(Frame{End: uint8(unwind.InvalidMap)}) // unmappedFrame
	return t
}

func (t *Table) add(frame Frame) uint32 {
	t.Frames = append(t.Frames, frame)
	t.Stacks.FrameLimit = uint32(len(t.Frames))
	return t.Stacks.FrameLimit - 1
}

// idAt returns the id of a pc that has been located, and adds the frame if it is new.
func (t *Table) idAt(at unwind.Location, pc uint64, exact bool) uint32 {
	module, key := t.moduleAt(at), keyOf(pc, exact)
	if id, known := module.frames[key]; known {
		return id
	}
	frame := Frame{PC: pc, Address: pc, Exact: exact}
	isGenerated := at.Path == ""
	if !isGenerated {
		// The location is that of the call, just before a return address.
		pastSite := pc - unwind.Frame{PC: pc, Exact: exact}.Site()
		frame.Module = &module.Module
		frame.Address = at.Address + pastSite
	}
	if at.File != nil {
		t.framesSinceRelease[at.File]++
	}
	id := t.add(frame)
	module.frames[key] = id
	return id
}

func (t *Table) moduleAt(at unwind.Location) *module {
	key := Module{Path: at.Path, File: at.File, Start: at.Start, End: at.End, Offset: at.Offset}
	if at.File != nil {
		key.Path = at.File.Name()
	}
	m := t.modules[key]
	if m == nil {
		m = &module{Module: key, frames: map[frameKey]uint32{}}
		t.modules[key] = m
	}
	return m
}

// libraryOf returns the path of a frame's module, or "".
func (t *Table) libraryOf(id uint32) string {
	if module := t.Frames[id].Module; module != nil {
		return module.Path
	}
	return ""
}

// releasePages gives back the pages of the binaries that have had many new frames. Each new
// frame reads a few, for its unwind rule and its name, and seldom needs them again.
func (t *Table) releasePages() {
	const framesBetweenReleases = 128
	for file, count := range t.framesSinceRelease {
		if count >= framesBetweenReleases {
			file.Release()
			delete(t.framesSinceRelease, file)
		}
	}
}
