package frames

import (
	"math/rand/v2"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
	"nativehook/unwind"
)

// Most programs allocate from a few stacks over and over. The stock client sends a copy each
// time, and to compare that with an earlier one costs far less than to unwind and look it up.

const (
	repeatSetBits = 8
	repeatWays    = 4
	deepestRepeat = 128
	// One stack in so many is kept. One in steady use soon is, and the others cost little.
	repeatOdds = 16
)

// A repeat is a stack that has been seen.
type repeat struct {
	isUsable bool
	sp       uint64
	trail    unwind.Trail
	stack    stacks.ID
	sps      []uint64
}

// repeats are found by their stack pointer.
type repeats [1 << repeatSetBits][repeatWays]repeat

func repeatSet(sp uint64) uint64 { return sp * golden >> (64 - repeatSetBits) }

// findRepeat returns the earlier stack that an event's copy is equal to, or nil.
func (r *Resolver) findRepeat(ev *event.Event) *repeat {
	if r.repeats == nil || len(ev.Regs) <= r.options.Arch.SP {
		return nil
	}
	sp := ev.Regs[r.options.Arch.SP]
	set := &r.repeats[repeatSet(sp)]
	for i := range set {
		if way := &set[i]; way.sp == sp && way.isUsable && way.trail.Matches(ev.Regs, ev.Memory) {
			return way
		}
	}
	return nil
}

// considerRepeat may keep the stack that has just been unwound.
func (r *Resolver) considerRepeat(ev *event.Event, end unwind.End, stack stacks.ID) {
	// A walker sends a copy only for its rules, and a guess depends on earlier stacks.
	canRepeat := r.rules == nil && r.expander == nil
	if !canRepeat || len(r.unwound) == 0 || len(r.unwound) > deepestRepeat || rand.N(repeatOdds) != 0 {
		return
	}
	if r.repeats == nil {
		r.repeats = new(repeats)
	}
	sp := ev.Regs[r.options.Arch.SP]
	way := &r.repeats[repeatSet(sp)][rand.N(repeatWays)]
	way.sp = sp
	way.stack = stack
	way.sps = append(way.sps[:0], r.table.SPs...)
	way.isUsable = r.space.Retrace(&way.trail, ev.Regs, ev.Memory, r.unwound, end)
}
