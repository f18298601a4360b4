package stats

import (
	"iter"
	"math/bits"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
	"nativehook/internal/tables"
)

// Type is a kind of memory, numbered as in the trace.
type Type uint8

// The kinds of memory. The two kinds of mapping share one ledger.
const (
	Malloc Type = iota
	Mmap
	FileMap
	Traced
)

// SiteID numbers a Heap's sites from 1.
type SiteID uint32

// A Site is what counters are kept for.
type Site struct {
	Stack stacks.ID
	Type  Type
	Tag   string
	Size  uint64 // only with Options.SitesBySize
}

// siteState fills one cache line.
type siteState struct {
	account
	peakAllocations uint64 // the blocks of PeakBytes
}

// savePeak is account.savePeak, with the count of blocks.
func (s *siteState) savePeak(peak uint64) {
	if s.peakSeen != peak {
		s.peakAllocations = s.LiveAllocations
		s.PeakBytes = s.LiveBytes
		s.peakSeen = peak
	}
}

// siteIdentity is kept apart from siteState, since counting never reads it.
type siteIdentity struct {
	stack stacks.ID
	label uint32
}

// A label is the rest of a Site, which few sites have and many share.
type label struct {
	kind Type
	tag  uint32
	size uint64
}

type siteKey struct {
	label
	stack stacks.ID
}

const recentSiteBits = 8

type recentSite struct {
	key siteKey
	id  SiteID
}

type siteTable struct {
	states     []siteState
	identities []siteIdentity
	plain      []SiteID   // of each stack's heap blocks, saving a lookup for each
	raw        []Counters // unscaled, kept only when sampling
	changed    []uint64   // a bit for each site
	byKey      map[siteKey]SiteID
	recent     [1 << recentSiteBits]recentSite // a cache of byKey, which the stock client needs for every block
	labels     interned[label]
	tags       interned[string]
	tagBytes   uint64
}

// interned numbers distinct values; the zero value is 0.
type interned[T comparable] struct {
	values []T
	ids    map[T]uint32
}

func newInterned[T comparable]() interned[T] {
	var zero T
	return interned[T]{[]T{zero}, map[T]uint32{zero: 0}}
}

func (in *interned[T]) id(value T) uint32 {
	id, ok := in.ids[value]
	if !ok {
		id = uint32(len(in.values))
		in.values, in.ids[value] = append(in.values, value), id
	}
	return id
}

func (h *Heap) site(stack stacks.ID, kind Type, tag []byte, size uint64) SiteID {
	if kind == Malloc && !h.options.SitesBySize {
		return h.plainSite(stack)
	}
	key := siteKey{label{kind: kind}, stack}
	if h.options.SitesBySize {
		key.size = h.counted(kind, size)
	}
	if len(tag) > 0 {
		key.tag = h.sites.tagID(tag)
	}
	recent := &h.sites.recent[(uint64(stack)<<32+key.size)*tables.Golden>>(64-recentSiteBits)]
	if recent.id != 0 && recent.key == key {
		return recent.id
	}
	id := h.sites.byKey[key]
	if id == 0 {
		id = h.newSite(stack, h.sites.labels.id(key.label))
		h.sites.byKey[key] = id
	}
	*recent = recentSite{key, id}
	return id
}

func (h *Heap) plainSite(stack stacks.ID) SiteID {
	t := &h.sites
	if int(stack) >= len(t.plain) {
		t.plain = tables.Lengthen(t.plain, 2*int(stack))
	}
	if t.plain[stack] == 0 {
		t.plain[stack] = h.newSite(stack, 0)
	}
	return t.plain[stack]
}

// SiteOf is the stacks.Labeler for a run. It returns 0 if the site depends on more than the stack.
func (h *Heap) SiteOf(op *event.Op) uint32 {
	if op.Addr == 0 || h.options.SitesBySize {
		return 0
	}
	return uint32(h.plainSite(stacks.ID(op.Stack)))
}

func (t *siteTable) tagID(tag []byte) uint32 {
	id := t.tags.ids[string(tag)] // looked up first so as not to allocate
	if id == 0 {
		id = t.tags.id(string(tag))
		t.tagBytes += uint64(len(tag))
	}
	return id
}

func (h *Heap) newSite(stack stacks.ID, label uint32) SiteID {
	t := &h.sites
	id := SiteID(len(t.states))
	t.states = tables.Append(t.states, siteState{})
	t.identities = tables.Append(t.identities, siteIdentity{stack, label})
	if int(id/64) == len(t.changed) {
		t.changed = append(t.changed, 0)
	}
	if h.sampled {
		t.raw = append(t.raw, Counters{})
	}
	return id
}

// touch returns a site's counters, ready to be changed.
func (t *siteTable) touch(id SiteID, peak uint64) *siteState {
	if word := &t.changed[id/64]; *word&(1<<(id%64)) == 0 { // or each change would wait for the one before
		*word |= 1 << (id % 64)
	}
	s := &t.states[id]
	s.savePeak(peak)
	return s
}

// SiteCount returns the highest SiteID so far.
func (h *Heap) SiteCount() int { return len(h.sites.states) - 1 }

// Site describes a site.
func (h *Heap) Site(id SiteID) Site {
	s := h.sites.identities[id]
	l := h.sites.labels.values[s.label]
	return Site{s.stack, l.kind, h.sites.tags.values[l.tag], l.size}
}

// Counters returns a site's totals, which are estimates when sampling.
func (h *Heap) Counters(id SiteID) Counters {
	s := &h.sites.states[id]
	s.savePeak(h.ledger(h.sites.labels.values[h.sites.identities[id].label].kind).PeakBytes)
	return h.whole(s.Counters)
}

// PeakAllocations returns how many blocks a site held at its ledger's peak.
func (h *Heap) PeakAllocations(id SiteID) uint64 {
	h.Counters(id) // brings the site's share of the peak up to date
	return h.wholeCount(h.sites.states[id].peakAllocations)
}

// Observed returns the allocations and live blocks that were seen at a site, with no scaling.
func (h *Heap) Observed(id SiteID) Counters {
	if h.sampled {
		return h.sites.raw[id]
	}
	return h.Counters(id)
}

// ChangedSites yields, in ascending order, the sites that changed in this interval.
func (h *Heap) ChangedSites() iter.Seq[SiteID] {
	return func(yield func(SiteID) bool) {
		for i, word := range h.sites.changed {
			for ; word != 0; word &= word - 1 {
				if !yield(SiteID(i*64 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}
