package stats

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"nativehook/internal/event"
)

// However a stack arrives, it has one id, which no other has and which gives its frames back.
func TestEveryWayToAStackFindsItsOneID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 3))
		alphabet := rapid.SampledFrom([]uint32{2, 5, 1000}).Draw(t, "alphabet")
		h := NewHeap(Options{})
		defer h.Close()
		ids := map[string]StackID{}
		check := func(id, root StackID, frames []uint32) {
			frames = slices.DeleteFunc(slices.Clone(frames), func(frame uint32) bool { return frame == 0 })
			got, gotRoot := h.Stacks.Frames(id, nil)
			slices.Reverse(got)
			key := fmt.Sprint(root, frames)
			if earlier, seen := ids[key]; seen && earlier != id || gotRoot != root || !slices.Equal(got, frames) {
				t.Fatalf("%s is stack %d, which has root %d and frames %v; before, it was %d", key, id, gotRoot, got, earlier)
			}
			ids[key] = id
		}
		var roots [2]StackID
		var stacks [2][]uint32
		change := func(thread, kept int) []uint32 {
			stacks[thread] = stacks[thread][:kept]
			for range 1 + random.IntN(5) {
				stacks[thread] = append(stacks[thread], random.Uint32N(alphabet))
			}
			return stacks[thread][kept:]
		}
		for range 10 {
			for thread := range stacks {
				roots[thread] = StackID(random.IntN(Roots))
				check(h.ApplyDelta(h.Thread(uint32(thread)), roots[thread], 0, change(thread, 0)), roots[thread], stacks[thread])
			}
			var run event.Run
			var whole [][]uint32
			for range 50 {
				thread := random.IntN(2)
				kept := 1 + random.IntN(len(stacks[thread]))
				fresh := change(thread, kept)
				run.Ops = append(run.Ops, event.Op{TID: uint32(thread), Kept: uint16(kept), Fresh: uint16(len(fresh)), FramesAt: uint32(len(run.Frames))})
				run.Frames, whole = append(run.Frames, fresh...), append(whole, slices.Clone(stacks[thread]))
			}
			h.ApplyRun(indexed(run))
			for i, op := range run.Ops {
				check(StackID(op.Stack), roots[op.TID], whole[i])
				check(h.Stacks.Intern(roots[0], whole[i]), roots[0], whole[i])
				check(h.Stacks.Extend([]StackID{roots[1]}, whole[i])[len(whole[i])], roots[1], whole[i])
			}
		}
	})
}

func TestDeltasAfterALostOneAreBrokenUntilAWholeStack(t *testing.T) {
	h := NewHeap(Options{})
	defer h.Close()
	thread := h.Thread(1)
	whole := h.ApplyDelta(thread, 0, 0, []uint32{7, 8})
	run := event.Run{Frames: []uint32{8}, Ops: []event.Op{{TID: 1, Kept: 1, Fresh: 1}, {TID: 1, Kept: 3, Fresh: 1}, {TID: 1, Kept: 1, Fresh: 1}}}
	h.ApplyRun(indexed(run))
	got := []StackID{StackID(run.Ops[0].Stack), StackID(run.Ops[1].Stack), StackID(run.Ops[2].Stack), h.ApplyDelta(thread, 0, 0, []uint32{7, 8})}
	if want := []StackID{whole, BrokenStack, BrokenStack, whole}; !slices.Equal(got, want) {
		t.Errorf("the stacks are %v, want %v", got, want)
	}
}
