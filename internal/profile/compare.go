package profile

import (
	"cmp"

	"nativehook/internal/text/names"
)

// Subtract turns p into its difference from base, with one process that stands for all.
//
// Stacks are matched by their function names, which survive ASLR and a rebuild, so sites
// that differ only in address become one. It keeps the frames of the one that leaked most.
func (p *Profile) Subtract(base *Profile) {
	type match struct {
		names uint32
		kind  Type
		tag   string
	}
	type candidate struct {
		site   int
		from   *Profile
		leaked int64
	}
	byName, matched := New(), map[match]candidate{}
	var sites []Site
	whole := &Process{LeakChecked: p.LeakChecked() && base.LeakChecked(), Residence: p.residenceOver(base)}
	lacksPinned := cmp.Or(p.LacksPinned(), base.LacksPinned())
	for _, side := range []*Profile{p, base} {
		combine := (*Counters).Add
		if side == base {
			combine = (*Counters).Subtract
		}
		frames := perFrame(side, func(frame uint32) uint32 { return byName.Frame(side.identity(frame, p, base)) })
		stacks := Inherit(side, func(caller, frame uint32) uint32 { return byName.Node(caller, frames[frame]) })
		for _, site := range side.Sites {
			key := match{stacks[site.Node], site.Type, site.Tag}
			best, seen := matched[key]
			if !seen {
				best.site, sites = len(sites), append(sites, Site{})
			}
			if !seen || best.from == side && site.LeakedBytes > best.leaked {
				site.Process = 0
				if side == base {
					site.Node = p.CopyStack(base, site.Node)
				}
				sites[best.site].SiteKey = site.SiteKey
				matched[key] = candidate{best.site, side, site.LeakedBytes}
			}
			combine(&sites[best.site].Counters, site.Counters)
		}
		for ledger := range Ledgers {
			combine(&whole.Totals[ledger], side.Totals(ledger))
		}
		whole.Health.Add(side.Health())
	}
	for _, process := range p.Processes {
		whole.PID = cmp.Or(whole.PID, process.PID)
		whole.Name = cmp.Or(whole.Name, process.Name)
		whole.GrowthSpan = max(whole.GrowthSpan, process.GrowthSpan)
	}
	p.Processes = []*Process{whole}
	p.Sites = sites
	p.sites = nil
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
		frame := from.Frames[from.Nodes[node].Frame]
		frame.Function = from.Function(from.Nodes[node].Frame)
		frame.Module = p.Module(from.Modules[frame.Module])
		frames = append(frames, p.Frame(frame))
	}
	return p.Stack(frames)
}
