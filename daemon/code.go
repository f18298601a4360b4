package daemon

import (
	"os"
	"slices"
	"time"

	"nativehook/elf"
	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
	"nativehook/writer"
)

// Two frame ids stand for no frame.
const (
	hiddenFrame   = 0 // in our own client
	unmappedFrame = 1 // in no mapping, which ends a stack
)

// code follows what a process has mapped, and gives each address in it a frame id.
// An id keeps the module that was mapped when the address was seen.
type code struct {
	p       *process
	space   *unwind.Space
	modules map[writer.Module]*module // for good, so that a library loaded again has the same ids
	recent  [2048]cachedFrame
	looked  time.Time // when we last read the maps ourselves
}

type module struct {
	writer.Module
	frames map[uint64]uint32 // by frameKey
}

type cachedFrame struct {
	key uint64
	id  uint32
}

func newCode(p *process) *code {
	c := &code{p: p, modules: map[writer.Module]*module{}}
	c.space = unwind.NewSpace(p.arch, func(m unwind.Mapping) *elf.File { return p.session.files.open(p, m) })
	c.addFrame(writer.Frame{})
	c.addFrame(writer.Frame{End: uint8(unwind.InvalidMap)})
	return c
}

// frameKey is never 0, so that an empty cache entry matches nothing.
func frameKey(pc uint64, exact bool) uint64 {
	if exact {
		return pc<<2 | 3
	}
	return pc<<2 | 1
}

// frameID returns the id of a stripped pc. exact says that it follows no call.
func (c *code) frameID(pc uint64, exact bool) uint32 {
	key := frameKey(pc, exact)
	cached := &c.recent[key*0x9e3779b97f4a7c15>>53]
	if cached.key != key {
		*cached = cachedFrame{key, c.findFrame(pc, exact)}
	}
	return cached.id
}

func (c *code) findFrame(pc uint64, exact bool) uint32 {
	at, mapped := c.space.Locate(unwind.Frame{PC: pc, Exact: exact}.Site())
	if !mapped {
		return unmappedFrame
	}
	return c.frameAt(at, pc, exact)
}

// learnedFrameID returns the id of a return address that the client can step from. It ends
// no stack, so if the maps could not be read it is kept as a bare address.
func (c *code) learnedFrameID(pc uint64) uint32 {
	at, _ := c.space.Locate(unwind.Frame{PC: pc}.Site())
	return c.frameAt(at, pc, false)
}

func (c *code) frameAt(at unwind.Location, pc uint64, exact bool) uint32 {
	if native := c.p.native; native != nil && at.Start <= native.OwnCode && native.OwnCode < at.End {
		return hiddenFrame
	}
	key := writer.Module{Path: at.Path, File: at.File, Start: at.Start, End: at.End, Offset: at.Offset}
	if at.File != nil {
		key.Path = at.File.Name()
	}
	m := c.modules[key]
	if m == nil {
		m = &module{key, map[uint64]uint32{}}
		c.modules[key] = m
	}
	id, known := m.frames[frameKey(pc, exact)]
	if !known {
		site := unwind.Frame{PC: pc, Exact: exact}.Site()
		frame := writer.Frame{Module: &m.Module, PC: pc, Address: at.Address + pc - site, Exact: exact}
		if at.Path == "" { // generated code
			frame.Module, frame.Address = nil, pc
		}
		id = c.addFrame(frame)
		m.frames[frameKey(pc, exact)] = id
	}
	return id
}

func (c *code) addFrame(frame writer.Frame) uint32 {
	c.p.view.Frames = append(c.p.view.Frames, frame)
	c.p.counts.Stacks.FrameLimit = uint32(len(c.p.view.Frames))
	return c.p.counts.Stacks.FrameLimit - 1
}

// publishRule gives the native client the rule for a return address.
func (c *code) publishRule(pc uint64) {
	if pc == 0 || c.p.native.HasRule(pc) {
		return
	}
	if c.frameID(pc, false) == unmappedFrame {
		c.lookForNewCode()
	}
	rule, id := c.space.Rule(pc), c.frameID(pc, c.space.IsExact(pc))
	if rule.Kind == unwind.RuleStop && id > unmappedFrame {
		c.p.view.Frames[id].End = uint8(rule.End)
	}
	c.p.native.AddRule(pc, id, rule)
}

// executable parses maps, or with no text reads the process's own, and returns the code in them.
func (c *code) executable(text []byte) ([]unwind.Mapping, bool) {
	var err error
	if len(text) == 0 {
		text, err = os.ReadFile(procfs.Path(c.p.pid, "maps"))
	}
	if err != nil || len(text) == 0 {
		return nil, false
	}
	mappings, err := unwind.ParseMaps(text)
	if err != nil {
		c.p.notef("the maps of process %d cannot be read, so its stacks may end early: %v", c.p.pid, err)
	}
	return slices.DeleteFunc(mappings, func(m unwind.Mapping) bool { return !m.Executable }), err == nil
}

// replaceMaps takes in the whole of /proc/PID/maps.
func (c *code) replaceMaps(text []byte) {
	var changed []unwind.Mapping
	if now, ok := c.executable(text); ok {
		gone, added := difference(c.space.Mappings(), now), difference(now, c.space.Mappings())
		// Once the client runs on, the file of a library that is gone may be written over.
		// So the frames that have no name yet get theirs first.
		if slices.ContainsFunc(gone, unwind.Mapping.HasFile) && len(c.p.view.Frames) > c.p.writtenFrames {
			c.p.writeInterval(false)
		}
		for _, m := range gone {
			c.space.Unmap(m.Start, m.End)
		}
		c.add(added)
		changed = append(gone, added...)
	}
	c.withdrawRules(changed)
}

func (c *code) add(mappings []unwind.Mapping) {
	for _, m := range mappings {
		c.space.Map(m)
		if c.p.native != nil {
			c.space.Locate(m.Start) // opens the file while the client waits, before it can be deleted
		}
	}
	clear(c.recent[:])
}

func (c *code) remove(start, end uint64) {
	if c.space.Overlaps(start, end) {
		c.space.Unmap(start, end)
		clear(c.recent[:])
	}
}

func (c *code) withdrawRules(changed []unwind.Mapping) {
	if c.p.native == nil {
		return
	}
	c.p.native.MapsHandled(func(pc uint64) bool {
		return slices.ContainsFunc(changed, func(m unwind.Mapping) bool { return m.Start < pc && pc <= m.End })
	}, c.space.CodeMask())
}

// difference returns the mappings of a that b lacks. A file's name may change, by a
// rename or an unlink, while it stays the same mapping.
func difference(a, b []unwind.Mapping) []unwind.Mapping {
	key := func(m unwind.Mapping) unwind.Mapping {
		if m.Inode != 0 {
			m.Path, m.Deleted = "", false
		}
		return m
	}
	inB := make(map[unwind.Mapping]bool, len(b))
	for _, m := range b {
		inB[key(m)] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(m unwind.Mapping) bool { return inB[key(m)] })
}

// lookForNewCode finds what was mapped without the loader, such as generated code.
// These maps are not in order with the events, so they only fill gaps.
func (c *code) lookForNewCode() bool {
	if time.Since(c.looked) < longestWait {
		return false
	}
	c.looked = time.Now()
	now, _ := c.executable(nil)
	known := c.space.Mappings()
	added := slices.DeleteFunc(difference(now, known), func(m unwind.Mapping) bool {
		return slices.ContainsFunc(known, func(k unwind.Mapping) bool { return k.Start < m.End && m.Start < k.End })
	})
	if len(added) > 0 {
		c.add(added)
		c.withdrawRules(added)
	}
	return len(added) > 0
}
