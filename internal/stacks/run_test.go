package stacks

import (
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"nativehook/internal/event"
)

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

func TestRunsGiveEachAllocationItsFrames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 3))
		choices, switching := rapid.Uint32Range(1, 4).Draw(t, "choices"), rapid.IntRange(1, 50).Draw(t, "switching")
		h := NewTable()
		defer h.Close()
		var stacks [3][]uint32 // each thread's previous one, outermost first; nil once it is lost
		var remembered [3][5][]uint32
		for range 10 {
			for tid, stack := range stacks {
				number := random.IntN(4)
				h.Remember(uint32(tid), uint64(number))
				if remembered[tid][number] = stack; stack == nil {
					stacks[tid] = []uint32{9}
					h.ApplyDelta(uint32(tid), 0, 0, stacks[tid])
				}
			}
			var run event.Run
			var want [][]uint32
			for tid := 0; len(run.Ops) < 100; {
				if random.IntN(switching) == 0 {
					tid = random.IntN(3)
				}
				op := event.Op{TID: uint32(tid), Addr: 16, Fresh: uint16(random.IntN(5))}
				stack := remembered[tid][op.Fresh]
				switch kind := random.IntN(300); {
				case kind < 80: // a free
				case kind < 140:
					op.Kept = event.Remembered
				case kind == 140 || stacks[tid] == nil:
					op.Kept, op.Fresh, stack, stacks[tid] = uint16(len(stacks[tid])+1), 0, nil, nil
				default:
					op.Kept, op.Fresh, op.FramesAt = uint16(1+random.IntN(len(stacks[tid]))), uint16(random.IntN(11)), uint32(len(run.Frames))
					for range op.Fresh {
						run.Frames = append(run.Frames, 1+random.Uint32N(choices))
					}
					stack = slices.Concat(stacks[tid][:op.Kept], run.Frames[op.FramesAt:])
					stacks[tid] = stack
				}
				run.Ops, want = append(run.Ops, op), append(want, stack)
			}
			run.Frames = slices.Clip(run.Frames)
			h.ResolveRun(indexed(run), successor)
			for i, op := range run.Ops {
				if op.Kept == 0 {
					continue
				}
				got, root := h.Frames(ID(op.Stack), nil)
				if slices.Reverse(got); !slices.Equal(got, want[i]) || (root == Broken) != (want[i] == nil) || op.Site != op.Stack+1 {
					t.Fatalf("op %d, %+v, has frames %v after root %d, want %v", i, op, got, root, want[i])
				}
			}
		}
	})
}

func successor(op *event.Op) uint32 { return op.Stack + 1 }
