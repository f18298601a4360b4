package profile

import (
	"slices"
	"time"
)

// Holders says what held each heap block at a leak check. Once a Process has it, it does not change.
// Holders and rows are numbered from 1; 0 is none.
type Holders struct {
	Time    time.Duration
	Holders []Holder
	Rows    []Held // a parent comes before its children
	Types   []BlockType
}

// A HolderKind is numbered as in the trace, which explains each.
type HolderKind uint8

// The kinds of holder.
const (
	Roots HolderKind = iota
	Dropped
	Cycle
	SeveralLost
	Doubtful
	OfAllocator
)

// IsLost reports whether what it holds is lost.
func (k HolderKind) IsLost() bool { return k == Dropped || k == Cycle || k == SeveralLost }

// MostPlaces is how many a holder has.
const MostPlaces = 4

// A Holder is some roots, or some lost blocks.
type Holder struct {
	Kind    HolderKind
	Places  [MostPlaces]Place
	Count   int  // of the places
	HasMore bool // roots in other variables or threads lead there too
	IsRest  bool // it sums the small holders of its kind
}

// A PlaceKind is numbered as in the trace.
type PlaceKind uint8

// The kinds of place.
const (
	Global PlaceKind = iota
	ThreadLocal
	OnStack
	InMapping
)

// A Place is where a root lies.
type Place struct {
	Kind    PlaceKind
	Module  Module
	Address uint64
	Name    string // as the recorder knew it
	Thread  string
	TID     uint32
	Stack   uint32 // the node that made a mapping
}

// HeldKey is what makes two rows differ.
type HeldKey struct {
	Holder, Parent uint32
	Stack          uint32 // a node; 0 for blocks that have none
	Class          string
	Size           int64 // the mean, for blocks that have neither
	IsRest         bool  // it sums blocks of many kinds
}

// Held is blocks of one kind, beneath a holder or other such blocks.
type Held struct {
	HeldKey
	Blocks, Bytes int64
	Dropped       int64 // how many of them nothing points to, or how many rings they lead
	ByMiddle      int64 // how many are held through a pointer into their middle
	ClosesRing    bool
}

// A BlockType is the blocks of a class, or else of a size. With neither it sums the rest.
type BlockType struct {
	Class               string
	Size, Blocks, Bytes int64
}

// HasHolders reports whether any process has them.
func (p *Profile) HasHolders() bool {
	return slices.ContainsFunc(p.Processes, func(process *Process) bool { return process.Holders != nil })
}

// A holderSum adds up the holders of several processes.
type holderSum struct {
	*Holders // nil until something is added
	holders  map[Holder]uint32
	rows     map[HeldKey]uint32
	types    map[BlockType]int
}

// add takes a sign of 1 or -1, and a function that gives the sum's node for one of the process's.
func (s *holderSum) add(from *Holders, sign int64, stackOf func(uint32) uint32) {
	if from == nil {
		return
	}
	if s.Holders == nil {
		*s = holderSum{&Holders{Time: from.Time}, map[Holder]uint32{}, map[HeldKey]uint32{}, map[BlockType]int{}}
	}
	moved := make([]uint32, len(from.Rows)+1)
	for i, row := range from.Rows {
		key := row.HeldKey
		key.Holder, key.Parent, key.Stack = s.holder(from.Holders[row.Holder-1], stackOf), moved[row.Parent], stackOf(row.Stack)
		if s.rows[key] == 0 {
			s.Rows = append(s.Rows, Held{HeldKey: key})
			s.rows[key] = uint32(len(s.Rows))
		}
		moved[i+1] = s.rows[key]
		sum := &s.Rows[s.rows[key]-1]
		sum.Blocks += sign * row.Blocks
		sum.Bytes += sign * row.Bytes
		sum.Dropped += sign * row.Dropped
		sum.ByMiddle += sign * row.ByMiddle
		sum.ClosesRing = sum.ClosesRing || row.ClosesRing
	}
	for _, t := range from.Types {
		key := BlockType{Class: t.Class, Size: t.Size}
		if s.types[key] == 0 {
			s.Types = append(s.Types, key)
			s.types[key] = len(s.Types)
		}
		s.Types[s.types[key]-1].Blocks += sign * t.Blocks
		s.Types[s.types[key]-1].Bytes += sign * t.Bytes
	}
}

func (s *holderSum) holder(h Holder, stackOf func(uint32) uint32) uint32 {
	given := h.Places
	for i := range h.Count {
		h.Places[i].Stack = stackOf(given[i].Stack)
		// All that matters is which places are of one thread.
		h.Places[i].TID = uint32(slices.IndexFunc(given[:], func(other Place) bool { return other.TID == given[i].TID }))
	}
	if s.holders[h] == 0 {
		s.Holders.Holders = append(s.Holders.Holders, h)
		s.holders[h] = uint32(len(s.Holders.Holders))
	}
	return s.holders[h]
}

func sameStack(node uint32) uint32 { return node }

// holderDifferences returns nil unless both sides have holders.
func (a *alignment) holderDifferences() *Holders {
	var sum holderSum
	for i, side := range a.sides {
		if !side.HasHolders() {
			return nil
		}
		for _, process := range side.Processes {
			sum.add(process.Holders, []int64{1, -1}[i], func(node uint32) uint32 { return a.shownStack(i, node, 0) })
		}
	}
	return sum.Holders
}

// without returns the holders less the blocks of some stacks, and less the lost blocks beneath those.
func (h *Holders) without(isLeftOut func(node uint32) bool) *Holders {
	if h == nil {
		return nil
	}
	rest := *h
	rest.Rows = slices.Clone(h.Rows)
	isGone := make([]bool, len(h.Rows)+1)
	for i := range rest.Rows {
		row := &rest.Rows[i]
		isGone[i+1] = row.Stack != 0 && isLeftOut(row.Stack) || isGone[row.Parent] && h.Holders[row.Holder-1].Kind.IsLost()
		if isGone[i+1] {
			*row = Held{HeldKey: row.HeldKey}
		}
	}
	return &rest
}
