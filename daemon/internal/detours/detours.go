// Package detours has a client hook the allocators that its preloading does not reach, and
// says in the coverage which of them went unseen all the same.
package detours

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/frames"
	"nativehook/unwind"
	"nativehook/writer"
)

// A Client can hook functions by their addresses.
type Client interface {
	// Detour adds to the answer to the current Maps event.
	Detour([]event.Detour)
	// DetourFailure says why the client has not followed an earlier answer, or is nil.
	DetourFailure() error
}

// A Planner finds the allocators of one process. See allocators.Planner.
type Planner interface {
	Plan(*unwind.Space, frames.MapsChange, func() []unwind.Mapping) ([]event.Detour, []error)
	PoolFunctions() map[string]bool
	HasOtherThanLibc() bool
	Names() string
}

// Detours is the feature.
type Detours struct {
	feature.Idle
	feature.Parts
	client  Client
	planner Planner
}

// New returns the feature.
func New(parts feature.Parts, client Client, planner Planner) *Detours {
	return &Detours{Parts: parts, client: client, planner: planner}
}

// Observe answers a Maps event, whose text may be empty.
func (d *Detours) Observe(ev *event.Event) {
	if ev.Kind != event.Maps {
		return
	}
	plan, failures := d.planner.Plan(d.Frames.Space(), d.Frames.Changed(), func() []unwind.Mapping {
		text := ev.Text
		if len(text) == 0 || ev.Cut {
			text, _ = d.Subject.ReadMaps()
		}
		mappings, _ := unwind.ParseMaps(text) // without them, the plan finds no room and says so
		return mappings
	})
	if len(plan) > 0 {
		d.client.Detour(plan)
	}
	for _, failure := range failures {
		miss(d.Parts, failure.Error())
	}
}

// Finish looks whether the client has hooked all that it was told to.
func (d *Detours) Finish() {
	pools := d.planner.PoolFunctions()
	if !d.planner.HasOtherThanLibc() && len(pools) == 0 {
		return
	}
	failure := d.client.DetourFailure()
	if failure == nil {
		return
	}
	what := strings.Join(slices.Sorted(maps.Keys(pools)), " and ")
	if d.planner.HasOtherThanLibc() {
		what = d.planner.Names()
	}
	miss(d.Parts, fmt.Sprintf("%s cannot be hooked: %v", what, failure))
}

// Describe implements feature.Feature.
func (d *Detours) Describe(status *writer.Status) { status.Allocator = d.planner.Names() }

func miss(parts feature.Parts, reason string) {
	parts.Subject.Notef("%s is recorded only in part: %s", parts.Subject, reason)
	parts.Subject.LeavesOut(coverage.Unhooked, reason)
}
