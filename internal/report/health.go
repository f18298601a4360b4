package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"nativehook/internal/coverage"
	"nativehook/internal/profile"
	"nativehook/internal/text/layout"
	"nativehook/internal/text/names"
	"nativehook/internal/text/words"
	"nativehook/unwind"
)

// A healthCheck turns whatever weakens the numbers into notes.
type healthCheck struct{ *Report }

func (h healthCheck) noteHealth() {
	health := h.Health()
	if health.LostEvents > 0 && h.Sampled {
		h.Notef("%s lost while recording, so counts are low", words.Count(int64(health.LostEvents), "sample"))
	} else if health.LostEvents > 0 {
		h.Notef("%s lost, so totals may be low and freed blocks may look leaked; record with blocked = true or more smb_pages",
			words.Count(int64(health.LostEvents), "event"))
	}
	for _, reason := range h.Coverage().Reasons(coverage.Uncounted) {
		h.Notef("%s, so the totals are not sure", reason)
	}
	if health.LapsedFrees > 0 {
		h.Notef("%s never arrived; each such block counts as freed when its address was reused", words.Count(int64(health.LapsedFrees), "free"))
	}
	if health.MismatchedStacks > 0 {
		h.Notef("%d of %d checked stacks differ between the client's walk and the full unwinder", health.MismatchedStacks, health.CheckedStacks)
	}
	switch {
	case h.Compared:
	case h.Sampled && len(h.Sites) == 0:
		h.Notef("no sample was seen")
	case h.Sampled:
	case len(h.Sites) == 0 || h.totals[profile.Heap].Allocations+h.totals[profile.Mappings].Allocations+h.totals[profile.Pools].Allocations == 0:
		h.Notef("no allocation was seen: the program made none in this time, or it does not use the C library's malloc")
	case h.totals[profile.Heap].Allocations == 0:
		h.Notef("no heap allocation was seen, only mappings or traced memory")
	}
	h.noteUnrecorded()
	h.notePeak()
	h.noteUncheckedProcesses()
	h.noteCoarseCensuses()
	h.noteShares()
	h.noteCutStacks()
	frames := h.usedFrames()
	h.noteUnknownSymbols(frames)
	h.noteFoldedCode(frames)
}

func describeUnrecorded(missed profile.Unrecorded) string {
	if missed.PID == 0 {
		return cmp.Or(missed.Command, "unknown processes")
	}
	return strings.TrimSpace(fmt.Sprintf("%s (pid %d)", missed.Command, missed.PID))
}

func (h healthCheck) noteUnrecorded() {
	if len(h.Unrecorded) == 0 {
		return
	}
	first := h.Unrecorded[0]
	first.Command = layout.Elide(first.Command, longestCommand)
	others := ""
	if len(h.Unrecorded) > 1 {
		others = fmt.Sprintf(" (and %s more)", words.Digits(int64(len(h.Unrecorded)-1)))
	}
	h.Notef("the figures leave out what was not recorded: %s: %s%s", describeUnrecorded(first), first.Reason, others)
}

func (h healthCheck) notePeak() {
	peak := h.Peak(h.ledger())
	if size(peak.Bytes) != size(peak.Least) {
		h.Notef("the peak of %s is an upper bound, since processes that ran in one interval may not have been at their highest together; "+
			"it was at least %s", size(peak.Bytes), size(peak.Least))
	}
}

func (h healthCheck) noteUncheckedProcesses() {
	if !h.LeakChecked() {
		return
	}
	var unchecked []*profile.Process
	var leaked int64
	for _, process := range h.Processes {
		if own := process.Totals[profile.Heap].LeakedBytes; !process.LeakChecked && own > 0 {
			unchecked = append(unchecked, process)
			leaked += own
		}
	}
	switch len(unchecked) {
	case 0:
	case 1:
		h.Notef("%s had no leak check, so its %s leaked are unchecked, which `check` counts as lost", describe(unchecked[0]), size(leaked))
	default:
		h.Notef("%d processes had no leak check, so their %s leaked are unchecked, which `check` counts as lost", len(unchecked), size(leaked))
	}
}

// A cut is a place where unwinding ended early.
type cut struct {
	End    string `json:"end"`
	Module string `json:"module"`
	Stacks int64  `json:"stacks"`
	Count  int64  `json:"count"` // of allocations or samples
	reason string
}

// cuts returns the places where stacks ended early, the most used first.
func (h healthCheck) cuts() []*cut {
	type place struct {
		end    unwind.End
		module uint32
	}
	var outermost []uint32
	cuts, found := []*cut{}, map[place]*cut{}
	for i := range h.Sites {
		site := &h.Sites[i]
		if site.End == unwind.Complete {
			continue
		}
		if outermost == nil {
			outermost = profile.Inherit(h.Profile, func(caller, frame uint32) uint32 { return cmp.Or(caller, frame) })
		}
		at := place{end: site.End}
		if site.End != unwind.MaxFramesExceeded { // where the limit falls is chance
			at.module = h.Frames[outermost[site.Node]].Module
		}
		if found[at] == nil {
			found[at] = &cut{End: at.end.String(), Module: h.Modules[at.module].Path, reason: at.end.Reason()}
			cuts = append(cuts, found[at])
		}
		found[at].Stacks++
		found[at].Count += site.Allocations + site.Samples
	}
	slices.SortStableFunc(cuts, func(a, b *cut) int { return cmp.Compare(b.Count, a.Count) })
	return cuts
}

const mostListed = 4

func (h healthCheck) noteCutStacks() {
	unit := "allocation"
	if h.Sampled {
		unit = "sample"
	}
	var others, expanded int64
	for i, c := range h.cuts() {
		where := "early"
		if c.Module != "" {
			where = "in " + profile.Module{Path: c.Module}.Name()
		}
		if i < mostListed {
			h.Notef("%s ended %s: %s (%s)", words.Count(c.Stacks, "stack"), where, c.reason, words.Count(c.Count, unit))
		} else {
			others += c.Stacks
		}
	}
	if others > 0 {
		h.Notef("%s ended early elsewhere; --format json lists them", words.Count(others, "stack"))
	}
	for i := range h.Sites {
		if h.Sites[i].Expanded {
			expanded++
		}
	}
	if expanded > 0 {
		h.Notef("%s took outer frames from an earlier stack of the thread, which is a guess; they are marked as expanded", words.Count(expanded, "stack"))
	}
}

// usedFrames returns the frames that are in some site's stack, except _start, whose name nobody misses.
func (h healthCheck) usedFrames() (used []uint32) {
	nodes := make([]bool, len(h.Nodes))
	frames := make([]bool, len(h.Frames))
	for i := range h.Sites {
		nodes[h.Sites[i].Node] = true
	}
	for id := len(nodes) - 1; id > 0; id-- {
		if !nodes[id] {
			continue
		}
		node := h.Nodes[id]
		frames[node.Frame] = true
		nodes[node.Caller] = true
	}
	for id, isUsed := range frames {
		if isUsed && !h.blame.origins.entries[uint32(id)] {
			used = append(used, uint32(id))
		}
	}
	return used
}

func (h healthCheck) noteFoldedCode(frames []uint32) {
	for _, frame := range frames {
		if twins := h.blame.twinsOf(frame); len(twins) > 0 {
			h.Notef("some functions have identical code at one address, such as %s and %s in %s, so a stack may name one where "+
				"the other was called; a build without code folding (--icf) tells them apart", names.Short(h.Function(frame)), twins[0], h.blame.moduleOf(frame).Name())
			return
		}
	}
}

// unknownSymbols counts, by module, the frames that have no name.
func (h healthCheck) unknownSymbols(frames []uint32) (byModule map[string]int64, total int64) {
	byModule = map[string]int64{}
	for _, frame := range frames {
		if h.Function(frame) == "" {
			byModule[h.blame.moduleOf(frame).Name()]++
			total++
		}
	}
	return byModule, total
}

func (h healthCheck) noteUnknownSymbols(frames []uint32) {
	byModule, total := h.unknownSymbols(frames)
	if total == 0 {
		return
	}
	modules := slices.SortedFunc(maps.Keys(byModule), func(a, b string) int { return cmp.Or(cmp.Compare(byModule[b], byModule[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, name := range modules[:min(len(modules), mostListed)] {
		parts = append(parts, words.Digits(byModule[name])+" in "+name)
	}
	if len(modules) > mostListed {
		parts = append(parts, "...")
	}
	h.Notef("no symbol for %s (%s); --symbols DIR takes names from unstripped files", words.Count(total, "frame"), strings.Join(parts, ", "))
}

// noteCoarseCensuses says what a census lacks when the recorder could not read the page tables.
func (h healthCheck) noteCoarseCensuses() {
	i := slices.IndexFunc(h.Processes, func(p *profile.Process) bool { return p.Resident != nil && p.Resident.Limited != "" })
	if i >= 0 {
		h.Notef("the resident size of process %d is not split into live blocks, pinned pages and free pages, nor by stack: %s",
			h.Processes[i].PID, h.Processes[i].Resident.Limited)
	}
}

// noteShares says what --by resident and --by pinned cover.
func (h healthCheck) noteShares() {
	if !h.by.isOfCensus() {
		return
	}
	if h.Estimated {
		h.Notef("resident bytes are those of the sampled blocks alone, and are not scaled up")
	}
	var lacking int64
	for _, process := range h.Processes {
		c := process.Resident
		if c == nil || c.Limited != "" || h.by.name == byPinned.name && !c.HasPinned() {
			lacking++
		}
	}
	if lacking > 0 {
		h.Notef("%s bytes are not known for %s", h.by.name, words.Count(lacking, "process"))
	}
	if len(h.Processes) > 1 {
		h.Notef("each process counts as at its own last census, and a page that several share counts for each")
	}
}
