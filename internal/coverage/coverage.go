// Package coverage says what a process's numbers leave out.
//
// The recorder decides it and stores it in the trace. The census, the leak check, the notes
// and `check` all read it, and none of them judges for itself whether blocks are unknown.
package coverage

import (
	"fmt"
	"slices"

	"nativehook/internal/formats/pb"
)

// A Kind is one way in which memory goes unseen. The numbers are stored in traces.
type Kind uint32

// The kinds.
const (
	Earlier      Kind = 1  // blocks from before an attach
	Inherited    Kind = 2  // blocks from before a fork, which are counted in the parent
	Sampled      Kind = 3  // the numbers are estimates
	SomeBlocks   Kind = 4  // a filter left heap blocks out
	SomeMappings Kind = 5  // or mappings
	LostEvents   Kind = 6  // counted
	Uncounted    Kind = 7  // the client may have dropped events, or its wire cannot tell which block a free is for
	Unhooked     Kind = 8  // an allocator was not hooked
	EndedEarly   Kind = 9  // the rest of the process's life was not recorded
	Unchecked    Kind = 10 // a leak check was asked for, and could not judge every block
	HighestRSS   Kind = 11 // the resident size may have been higher than was seen
	Window       Kind = 12 // the process lacks a mark that bounds the window; only a reader adds this
)

var kindNames = [...]string{
	Earlier: "earlier", Inherited: "inherited", Sampled: "sampled", SomeBlocks: "filtered_blocks", SomeMappings: "filtered_mappings",
	LostEvents: "lost_events", Uncounted: "uncounted", Unhooked: "unhooked", EndedEarly: "ended_early", Unchecked: "unchecked",
	HighestRSS: "highest_rss", Window: "window",
}

// MarshalText gives the kind's name in JSON.
func (k Kind) MarshalText() ([]byte, error) { return []byte(kindNames[k]), nil }

// A Gap is a Kind with its cause, as a phrase.
type Gap struct {
	Kind   Kind   `json:"kind"`
	Reason string `json:"reason"`
}

// Coverage lists a process's gaps. With none, its numbers are whole.
type Coverage []Gap

// mostGaps keeps a process from filling its trace with reasons. Each kind is still listed.
const mostGaps = 32

// With returns the coverage with one more gap, unless it has that already.
func (c Coverage) With(kind Kind, reason string) Coverage {
	gap := Gap{kind, reason}
	if slices.Contains(c, gap) || len(c) >= mostGaps && c.Has(kind) {
		return c
	}
	return append(slices.Clip(c), gap)
}

// Without returns the coverage less the gaps of a kind.
func (c Coverage) Without(kind Kind) Coverage {
	return slices.DeleteFunc(slices.Clone(c), func(gap Gap) bool { return gap.Kind == kind })
}

// Has reports whether there is a gap of any of these kinds.
func (c Coverage) Has(kinds ...Kind) bool {
	return slices.ContainsFunc(c, func(gap Gap) bool { return slices.Contains(kinds, gap.Kind) })
}

// Reasons returns those of the gaps of these kinds.
func (c Coverage) Reasons(kinds ...Kind) (reasons []string) {
	for _, gap := range c {
		if slices.Contains(kinds, gap.Kind) {
			reasons = append(reasons, gap.Reason)
		}
	}
	return reasons
}

// SkipsBlocks reports whether some blocks are unknown by design, so that a free of an unknown block is no fault.
func (c Coverage) SkipsBlocks() bool { return c.Has(Earlier, Sampled, SomeBlocks) }

// HasUnknownBlocks reports whether the allocator's memory may hold live blocks that were never seen.
func (c Coverage) HasUnknownBlocks() bool {
	return c.SkipsBlocks() || c.Has(Inherited, LostEvents, Uncounted)
}

// LacksOnlyEarlierBlocks reports whether all that is unknown was there before an attach or a fork.
func (c Coverage) LacksOnlyEarlierBlocks() bool {
	others := c.Without(Earlier).Without(Inherited)
	return len(others) < len(c) && !others.HasUnknownBlocks() && !others.Has(SomeMappings)
}

// OfConfig returns the gaps that a recording's settings make.
func OfConfig(config *pb.NativeHookConfig) (c Coverage) {
	if interval := config.GetSampleInterval(); interval > 1 {
		c = c.With(Sampled, fmt.Sprintf("one block was sampled for every %d bytes allocated", interval))
	}
	switch size := config.GetFilterSize(); {
	case config.GetMallocDisable():
		c = c.With(SomeBlocks, "the heap was not recorded (malloc_disable)")
	case size < 0:
		c = c.With(SomeBlocks, "the heap was not recorded (filter_size)")
	case size > 1:
		c = c.With(SomeBlocks, fmt.Sprintf("heap blocks under %d bytes were not recorded (filter_size)", size))
	}
	if config.GetMmapDisable() {
		c = c.With(SomeMappings, "mappings were not recorded (mmap_disable)")
	}
	if library := config.GetTargetSoName(); library != "" {
		reason := fmt.Sprintf("only the calls through %s were recorded (target_so_name)", library)
		c = c.With(SomeBlocks, reason).With(SomeMappings, reason)
	}
	return c
}

// OfProcess returns the gaps that follow from a config and from how a process came to be recorded.
func OfProcess(config *pb.NativeHookConfig, process *pb.Process) Coverage {
	c := OfConfig(config)
	if process.Attached == "signal" || process.Attached == "ptrace" {
		c = c.With(Earlier, "the process was running before the recording began")
	}
	if process.DropsUncounted {
		c = c.With(Uncounted, "the client drops events when its ring is full and cannot count them (blocked = false)")
	}
	return c
}

// WithLostEvents adds the gap of lost events, if there were any.
func (c Coverage) WithLostEvents(count uint64) Coverage {
	if count == 0 {
		return c
	}
	return c.With(LostEvents, "events were lost")
}

// Message returns the stored form.
func (c Coverage) Message() *pb.Coverage {
	m := new(pb.Coverage)
	for _, gap := range c {
		m.Gaps = append(m.Gaps, &pb.Gap{Kind: uint32(gap.Kind), Reason: []byte(gap.Reason)})
	}
	return m
}

// FromMessage reads the stored form.
func FromMessage(m *pb.Coverage) (c Coverage) {
	const longestReason = 1024
	for _, gap := range m.Gaps {
		kind := Kind(gap.Kind)
		if kind < Earlier || kind > HighestRSS { // a later release's
			kind = Uncounted
		}
		c = c.With(kind, string(gap.Reason[:min(len(gap.Reason), longestReason)]))
	}
	return c
}
