package stacks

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
		h := NewTable()
		defer h.Close()
		ids := map[string]ID{}
		check := func(id, root ID, frames []uint32) {
			frames = slices.DeleteFunc(slices.Clone(frames), func(frame uint32) bool { return frame == 0 })
			got, gotRoot := h.Frames(id, nil)
			slices.Reverse(got)
			key := fmt.Sprint(root, frames)
			if earlier, seen := ids[key]; seen && earlier != id || gotRoot != root || !slices.Equal(got, frames) {
				t.Fatalf("%s is stack %d, which has root %d and frames %v; before, it was %d", key, id, gotRoot, got, earlier)
			}
			ids[key] = id
		}
		var roots [2]ID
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
				roots[thread] = ID(random.IntN(Roots))
				check(h.ApplyDelta(uint32(thread), roots[thread], 0, change(thread, 0)), roots[thread], stacks[thread])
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
			h.ResolveRun(indexed(run), successor)
			for i, op := range run.Ops {
				check(ID(op.Stack), roots[op.TID], whole[i])
				check(h.Intern(roots[0], whole[i]), roots[0], whole[i])
				check(h.Extend([]ID{roots[1]}, whole[i])[len(whole[i])], roots[1], whole[i])
			}
		}
	})
}

func TestDeltasAfterALostOneAreBrokenUntilAWholeStack(t *testing.T) {
	h := NewTable()
	defer h.Close()
	const thread = 1
	whole := h.ApplyDelta(thread, 0, 0, []uint32{7, 8})
	run := event.Run{Frames: []uint32{8}, Ops: []event.Op{{TID: 1, Kept: 1, Fresh: 1}, {TID: 1, Kept: 3, Fresh: 1}, {TID: 1, Kept: 1, Fresh: 1}}}
	h.ResolveRun(indexed(run), successor)
	got := []ID{ID(run.Ops[0].Stack), ID(run.Ops[1].Stack), ID(run.Ops[2].Stack), h.ApplyDelta(thread, 0, 0, []uint32{7, 8})}
	if want := []ID{whole, Broken, Broken, whole}; !slices.Equal(got, want) {
		t.Errorf("the stacks are %v, want %v", got, want)
	}
}

func TestEqualStacksShareAnID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := NewTable()
		defer h.Close()
		stacks := h
		for _, frames := range rapid.SliceOfN(rapid.SliceOf(rapid.Uint32Range(0, 5)), 50, 200).Draw(t, "stacks") {
			path := stacks.Extend([]ID{3}, frames)
			id, split := path[len(frames)], len(frames)/2
			again := stacks.Extend(path[:split+1], frames[split:])
			got, root := stacks.Frames(id, nil)
			slices.Reverse(got)
			want := slices.DeleteFunc(slices.Clone(frames), func(f uint32) bool { return f == 0 })
			if again[len(frames)] != id || root != 3 || !slices.Equal(got, want) {
				t.Fatalf("%v came back as %v under root %d", frames, got, root)
			}
		}
	})
}
