package profile

import (
	"cmp"

	"nativehook/internal/coverage"
	"nativehook/internal/text/names"
)

// Subtract turns p into its difference from base, with one process that stands for all.
//
// Stacks are matched by their function names, which survive ASLR and a rebuild, and by which of a function's
// lines they go through. Where an alignment cannot tell that, a frame stands for its whole function.
func (p *Profile) Subtract(base *Profile) {
	for _, side := range []*Profile{p, base} {
		side.ChargeLost()
		for ledger := range Ledgers {
			side.ChargePeak(side.Peak(ledger), ledger)
		}
	}
	aligned := newAlignment(p, base)
	sites := aligned.differences()
	whole := &Process{LeakChecked: p.LeakChecked() && base.LeakChecked(), Residence: p.residenceOver(base), Holders: aligned.holderDifferences()}
	lacksPinned := cmp.Or(p.LacksPinned(), base.LacksPinned())
	for _, side := range []*Profile{p, base} {
		combine := (*Counters).Add
		if side == base {
			combine = subtractBase
		}
		for ledger := range Ledgers {
			combine(&whole.Totals[ledger], side.Totals(ledger))
		}
		whole.Health.Add(side.Health())
		for _, gap := range side.Coverage() {
			if side == p || gap.Kind != coverage.HighestRSS { // a base that seems smaller hides no rise
				whole.Coverage = whole.Coverage.With(gap.Kind, gap.Reason)
			}
		}
	}
	for _, process := range p.Processes {
		whole.PID = cmp.Or(whole.PID, process.PID)
		whole.Name = cmp.Or(whole.Name, process.Name)
		whole.GrowthSpan = max(whole.GrowthSpan, process.GrowthSpan)
	}
	p.Processes = []*Process{whole}
	p.Sites = sites
	p.sites, p.ownPeaks = nil, nil
	p.Compared = true
	p.Estimated = p.Estimated || base.Estimated
	p.Incomplete = p.Incomplete || base.Incomplete
	p.Lacks = Lacks{
		Temporaries: cmp.Or(p.Lacks.Temporaries, base.Lacks.Temporaries),
		Threads:     "the threads of two recordings cannot be matched; leave out --base",
		Pinned:      lacksPinned,
		PeakBlocks:  true,
	}
	for _, missed := range base.Unrecorded {
		missed.Reason = "in the base: " + missed.Reason
		p.Unrecorded = append(p.Unrecorded, missed)
	}
	for _, note := range base.Notes {
		p.Notef("base: %s", note)
	}
}

// differences returns the newer profile's sites with those of the base subtracted.
func (a *alignment) differences() (sites []Site) {
	type match struct {
		stack uint32
		kind  Type
		tag   string
	}
	indexes := map[match]int{}
	steps := New() // a frame here is a callee, with the slot of the call that leads to it
	for i, side := range a.sides {
		extend := func(stack, caller, callee uint32) uint32 {
			return steps.Node(stack, steps.Frame(Frame{Module: side.identities[callee], Address: uint64(a.match(i, caller, callee).slot)}))
		}
		stacks := make([]uint32, len(side.Nodes))
		for id := 1; id < len(stacks); id++ {
			node := side.Nodes[id]
			stacks[id] = extend(stacks[node.Caller], side.Nodes[node.Caller].Frame, node.Frame)
		}
		for _, site := range side.Sites {
			key := match{extend(stacks[site.Node], side.Nodes[site.Node].Frame, 0), site.Type, site.Tag}
			index, seen := indexes[key]
			if !seen {
				index, indexes[key] = len(sites), len(sites)
				sites = append(sites, Site{SiteKey: site.SiteKey})
				sites[index].Process, sites[index].Node = 0, a.shownStack(i, site.Node, 0)
			}
			if side == a.sides[1] {
				subtractBase(&sites[index].Counters, site.Counters)
			} else {
				sites[index].Add(site.Counters)
			}
		}
	}
	return sites
}

// shownStack returns the newer profile's node for a stack of either side, whose innermost frame calls callee.
func (a *alignment) shownStack(side int, node, callee uint32) uint32 {
	if node == 0 {
		return 0
	}
	newer, from := a.sides[0], a.sides[side]
	frame, caller := from.Nodes[node].Frame, from.Nodes[node].Caller
	if from.shownCallers[node] == 0 {
		from.shownCallers[node] = a.shownStack(side, caller, frame)
	}
	shown := a.match(side, frame, callee).shown
	if shown == 0 {
		shown = newer.copyFrame(from.Profile, frame)
		if whole := newer.Frames[shown]; whole.Function != "" && whole.Kind != Script {
			shown = newer.Frame(Frame{Module: whole.Module, Kind: WholeFunction, Function: whole.Function})
		}
	}
	return newer.Node(from.shownCallers[node], shown)
}

// subtractBase takes the worst case for a rise: that none of the base's unchecked bytes were lost.
func subtractBase(c *Counters, base Counters) {
	base.UncheckedBytes = 0
	c.Subtract(base)
}

// identity is what a frame is matched by. An address with no name means the same only
// in a module that both sides have from one build.
func (p *Profile) identity(id uint32, a, b *Profile) Frame {
	frame := p.Frames[id]
	if name := p.Function(id); name != "" {
		return Frame{Function: names.WithoutBuildSuffix(name)}
	}
	module := p.Modules[frame.Module]
	_, inA := a.modules[module]
	_, inB := b.modules[module]
	if frame.Module == 0 || !inA || !inB {
		frame.Address = 0
	}
	return Frame{Module: 1, Function: module.Name(), Address: frame.Address}
}

// CopyStack returns p's node for a stack of another profile.
func (p *Profile) CopyStack(from *Profile, node uint32) uint32 {
	var frames []uint32
	for ; node != 0; node = from.Nodes[node].Caller {
		frames = append(frames, p.copyFrame(from, from.Nodes[node].Frame))
	}
	return p.Stack(frames)
}

func (p *Profile) copyFrame(from *Profile, id uint32) uint32 {
	frame := from.Frames[id]
	frame.Function = from.Function(id)
	frame.Module = p.Module(from.Modules[frame.Module])
	return p.Frame(frame)
}
