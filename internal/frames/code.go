package frames

import (
	"math"
	"slices"
	"time"

	"nativehook/internal/event"
	"nativehook/unwind"
)

// This file follows what a process has mapped, and finds the frame at an address.

// lookPeriod is how long we leave a process's maps alone after reading them in vain.
const lookPeriod = 100 * time.Millisecond

// The cache of frame ids has 2 to the power of recentBits entries.
const recentBits = 11

// golden spreads a key over the top bits of a word.
const golden = 0x9e3779b97f4a7c15

type recentFrame struct {
	key frameKey
	id  uint32
}

// frameID returns the id of a stripped pc. exact says that it follows no call.
func (r *Resolver) frameID(pc uint64, exact bool) uint32 {
	key := keyOf(pc, exact)
	recent := &r.recent[key*golden>>(64-recentBits)]
	if recent.key != key {
		*recent = recentFrame{key, r.findFrame(pc, exact)}
	}
	return recent.id
}

// forgetFrames is for when an address may have come to mean another frame.
func (r *Resolver) forgetFrames() {
	clear(r.recent[:])
	r.repeats = nil
}

func (r *Resolver) findFrame(pc uint64, exact bool) uint32 {
	at, mapped := r.space.Locate(unwind.Frame{PC: pc, Exact: exact}.Site())
	if !mapped {
		return unmappedFrame
	}
	return r.frameAt(at, pc, exact)
}

func (r *Resolver) frameAt(at unwind.Location, pc uint64, exact bool) uint32 {
	own := r.options.Client.OwnCode
	if own != 0 && at.Start <= own && own < at.End {
		return hiddenFrame
	}
	if at.File == nil && !at.HasFile() && at.Path != "[vdso]" && at.Path != "[sigpage]" {
		return r.generatedFrame(pc, exact)
	}
	return r.table.idAt(at, pc, exact)
}

// learn takes in the number by which the client will call a return address. The client can
// step from that address, so it ends no stack: outside every known mapping it is kept bare.
func (r *Resolver) learn(number uint32, returnAddress uint64) {
	at, _ := r.space.Locate(unwind.Frame{PC: returnAddress}.Site())
	r.table.Stacks.Alias(number, r.frameAt(at, returnAddress, false))
}

// ruleAt returns the frame id and the unwind rule with which a client can walk past a return address.
func (r *Resolver) ruleAt(returnAddress uint64) (uint32, unwind.Rule) {
	if r.frameID(returnAddress, false) == unmappedFrame {
		r.lookForNewCode()
	}
	rule := r.space.Rule(returnAddress)
	id := r.frameID(returnAddress, r.space.IsExact(returnAddress))
	if id <= unmappedFrame && rule.Kind == unwind.RuleFramePointer { // an emulator's signal trampoline, at the start of its page
		rule.Kind = unwind.RuleSlow
	}
	if id <= unmappedFrame {
		return id, rule
	}
	frame := &r.table.Frames[id]
	switch rule.Kind {
	case unwind.RuleStop:
		frame.End = uint8(rule.End)
	case unwind.RuleFramePointer, unwind.RuleGoroutine:
		frame.End = uint8(unwind.UnwindInfo)
		frame.NoTable = rule.Kind == unwind.RuleFramePointer
	}
	return id, rule
}

// followMapping takes in a ModuleMap or a Munmap, from a client that logs each mapping by itself.
func (r *Resolver) followMapping(ev *event.Event) {
	if r.options.Client.SendsMaps {
		return
	}
	start, end := ev.Addr, ev.Addr+ev.Size
	if r.space.Overlaps(start, end) {
		r.space.Unmap(start, end)
		r.forgetFrames()
	}
	if ev.Kind == event.ModuleMap && ev.Executable {
		r.addCode([]unwind.Mapping{{Start: start, End: end, Offset: ev.Offset, Path: string(ev.Text), Executable: true}})
	}
}

// A MapsChange is how a process's code differs from what the Resolver knows.
type MapsChange struct{ Gone, Added []unwind.Mapping }

// UnloadsFile reports whether a library is gone. Its file may soon be written over.
func (c MapsChange) UnloadsFile() bool { return slices.ContainsFunc(c.Gone, unwind.Mapping.HasFile) }

// CompareMaps takes /proc/PID/maps, or its first lines if it is cut. Given no text, it reads that itself.
func (r *Resolver) CompareMaps(text []byte, isCut bool) MapsChange {
	current, end, readable := r.codeIn(text)
	if !readable {
		return MapsChange{}
	}
	if !isCut {
		end = math.MaxUint64
	}
	known := r.space.MappingsBelow(end)
	return MapsChange{Gone: difference(known, current), Added: difference(current, known)}
}

// Changed returns all that has changed since the last AnswerMaps.
func (r *Resolver) Changed() MapsChange { return r.unanswered }

// ChangeMaps applies a change.
func (r *Resolver) ChangeMaps(change MapsChange) {
	if r.options.Client.SendsMaps {
		r.unanswered.Gone = append(r.unanswered.Gone, change.Gone...)
		r.unanswered.Added = append(r.unanswered.Added, change.Added...)
	}
	for _, m := range change.Gone {
		r.space.Unmap(m.Start, m.End)
	}
	r.addCode(change.Added)
	r.rules.remap(change.Gone...)
	r.rules.remap(change.Added...)
}

func (r *Resolver) addCode(mappings []unwind.Mapping) {
	for _, m := range mappings {
		r.space.Map(m)
		if r.options.Client.SendsMaps {
			r.space.Locate(m.Start) // opens the file while the client waits, before it can be deleted
		}
	}
	r.forgetFrames()
}

// lookForNewCode finds what was mapped without the loader, such as generated code, and
// reports whether there was any. These maps are not in order with the events, so they only fill gaps.
func (r *Resolver) lookForNewCode() bool {
	if time.Since(r.lookedAt) < lookPeriod {
		return false
	}
	var added []unwind.Mapping
	for _, m := range r.CompareMaps(nil, false).Added {
		added = append(added, r.unknownParts(m)...)
	}
	if len(added) == 0 {
		r.lookedAt = time.Now()
		return false
	}
	r.ChangeMaps(MapsChange{Added: added})
	return true
}

// unknownParts returns what lies outside the known code. Anonymous mappings grow, as the kernel joins neighbours.
func (r *Resolver) unknownParts(m unwind.Mapping) (parts []unwind.Mapping) {
	if !r.space.Overlaps(m.Start, m.End) {
		return []unwind.Mapping{m}
	}
	if m.HasFile() {
		return nil
	}
	for _, known := range r.space.Mappings() {
		if known.End <= m.Start || known.Start >= m.End {
			continue
		}
		if known.Start > m.Start {
			below := m
			below.End = known.Start
			parts = append(parts, below)
		}
		m.Start = known.End
	}
	if m.Start < m.End {
		parts = append(parts, m)
	}
	return parts
}

// codeIn returns the executable mappings in the text of a maps file, or with no text in the process's own,
// and the address at which that ends.
func (r *Resolver) codeIn(text []byte) (code []unwind.Mapping, end uint64, readable bool) {
	if len(text) == 0 {
		text, _ = r.options.Process.ReadMaps() // the process may have ended
	}
	if len(text) == 0 {
		return nil, 0, false
	}
	mappings, err := unwind.ParseMaps(text)
	if err != nil {
		r.notef("the maps of process %d cannot be read, so its stacks may end early: %v", r.options.PID, err)
		return nil, 0, false
	}
	for _, m := range mappings {
		end = max(end, m.End)
	}
	r.restoreMovedCode(mappings)
	return slices.DeleteFunc(mappings, func(m unwind.Mapping) bool { return !m.Executable }), end, true
}

// difference returns the mappings of a that b lacks.
func difference(a, b []unwind.Mapping) []unwind.Mapping {
	inB := make(map[unwind.Mapping]bool, len(b))
	for _, m := range b {
		inB[withoutName(m)] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(m unwind.Mapping) bool { return inB[withoutName(m)] })
}

// withoutName lets a mapping stay the same while its file is renamed or unlinked.
func withoutName(m unwind.Mapping) unwind.Mapping {
	if m.Inode != 0 {
		m.Path, m.Deleted = "", false
	}
	return m
}
