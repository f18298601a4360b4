package stats

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
)

// state is all that can be learned from a Heap.
func state(h *Heap) (all []any) {
	for site := range h.ChangedSites() {
		all = append(all, h.Site(site), h.Counters(site))
	}
	for t, counters := range h.Threads(true) {
		all = append(all, t.TID, counters)
	}
	totals, intervalPeak := h.Totals(Malloc)
	return append(all, totals, intervalPeak, h.Health, h.Histogram())
}

func TestRunsCountAsTheirEventsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 2))
		addresses, switching := rapid.Uint64Range(1, 3000).Draw(t, "addresses"), rapid.IntRange(1, 300).Draw(t, "switching")
		var heaps [2]*Heap
		type change struct {
			tid        uint32
			addr, size uint64
			site       SiteID
		}
		var changes [2][]change
		table := [2]*stacks.Table{stacks.NewTable(), stacks.NewTable()}
		for i := range heaps {
			heaps[i] = NewHeap(Options{})
			defer heaps[i].Close()
			defer table[i].Close()
			heaps[i].Observe = func(c *Change) {
				seen := change{c.Thread.TID, c.Addr, 0, 0}
				if c.Fate == Allocated {
					seen.size, seen.site = c.Size, c.Site
				}
				changes[i] = append(changes[i], seen)
			}
			heaps[i].ObserveOps = func(thread *Thread, ops []event.Op) {
				for _, op := range ops {
					changes[i] = append(changes[i], change{thread.TID, op.Addr, op.Size * uint64(op.Kept), SiteID(op.Site)})
				}
			}
			for tid := range uint32(3) {
				table[i].ApplyDelta(tid+1, 0, 0, []uint32{9})
			}
		}
		byEvent, byRun, live, tid := heaps[0], heaps[1], map[uint64]bool{}, uint32(1)
		for range 30 {
			run := event.Run{Frames: []uint32{1, 2, 3, 1, 2}}
			for range 1 + random.IntN(200) {
				if random.IntN(switching) == 0 {
					tid = 1 + random.Uint32N(3)
				}
				op := event.Op{TID: tid, Addr: 16 * random.Uint64N(addresses), Size: random.Uint64N(66000) >> random.IntN(17), FramesAt: random.Uint32N(3), Fresh: uint16(random.IntN(3))}
				e, stack := ev{Kind: event.Free, TID: tid, Addr: op.Addr, Size: op.Size}, stacks.ID(0)
				if live[op.Addr] = live[op.Addr] == (random.IntN(200) == 0); live[op.Addr] { // now and then, a wrong one
					op.Kept, e.Kind = 1, event.Malloc
					stack = table[0].ApplyDelta(tid, 0, 1, run.Frames[op.FramesAt:][:op.Fresh])
				}
				byEvent.Apply(&e, stack)
				run.Ops = append(run.Ops, op)
			}
			table[1].ResolveRun(indexed(run), byRun.SiteOf)
			byRun.ApplyRun(&run)
			if want, got := state(byEvent), state(byRun); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(changes[0], changes[1]) {
				t.Fatalf("by run: %v\nby event: %v", got, want)
			}
			for i, h := range heaps {
				h.EndInterval()
				changes[i] = nil
			}
		}
	})
}

// indexed lists a run's allocations, as the decoder does.
func indexed(run event.Run) *event.Run {
	for i, op := range run.Ops {
		if op.Kept == event.Remembered {
			run.Remembered = append(run.Remembered, uint8(i))
		} else if op.Kept != 0 {
			run.Walked = append(run.Walked, uint8(i))
		}
	}
	return &run
}
