package frames

import (
	"nativehook/internal/event"
	"nativehook/internal/stacks"
	"nativehook/unwind"
)

// This file unwinds the stacks that a client sends as registers and a copy of their memory.

// mostOwnFrames is more than our client ever has at the inner end of a stack.
const mostOwnFrames = 8

func (r *Resolver) fromCopy(ev *event.Event) stacks.ID {
	r.catchUpWithPerfMap()
	if seen := r.findRepeat(ev); seen != nil {
		r.table.SPs = append(r.table.SPs, seen.sps...)
		return seen.stack
	}
	frames, result := r.unwindCopy(ev)
	r.rules.meet(frames, result)
	end, guessed := result.End, 0
	if r.expander != nil {
		frames, end, guessed = r.expander.Expand(ev.TID, frames, end)
	}
	r.unwound = frames

	// The cut is made as the client's own walk makes it, so that both give one stack.
	frames = r.withoutClient(frames)
	if len(frames) > r.depth || len(frames) == r.depth && end == unwind.InvalidMap {
		frames, end = frames[:r.depth], unwind.MaxFramesExceeded
	}

	r.ids = r.ids[:0]
	for _, frame := range frames {
		if id := r.frameID(frame.PC, frame.Exact); id > unmappedFrame {
			if frame.NoTable {
				r.table.Frames[id].NoTable = true
			}
			r.ids = append(r.ids, id)
			r.table.SPs = append(r.table.SPs, frame.SP)
		}
	}
	root := stacks.ID(end)
	if guessed > 0 {
		root |= ExpandedRoot
	}
	stack := r.intern(root)
	r.considerRepeat(ev, result.End, stack)
	return stack
}

func (r *Resolver) unwindCopy(ev *event.Event) ([]unwind.Frame, unwind.Result) {
	client := &r.options.Client
	options := unwind.Options{MaxFrames: r.depth + client.SkippedFrames, FromCall: client.CopiesAtCall}
	if client.OwnCode != 0 {
		options.MaxFrames += mostOwnFrames
	}
	r.fetchCopy(ev)
	frames, result := r.space.Unwind(ev.Regs, ev.Memory, options, r.unwound)
	mayLackCode := result.End == unwind.InvalidMap || result.End == unwind.UnwindInfo && frames[len(frames)-1].NoTable
	if mayLackCode && r.lookForNewCode() {
		return r.space.Unwind(ev.Regs, ev.Memory, options, frames)
	}
	return frames, result
}

// withoutClient drops the client's frames from the inner end of a stack.
func (r *Resolver) withoutClient(frames []unwind.Frame) []unwind.Frame {
	frames = frames[min(r.options.Client.SkippedFrames, len(frames)):]
	for len(frames) > 0 && r.frameID(frames[0].PC, frames[0].Exact) == hiddenFrame {
		frames = frames[1:]
	}
	return frames
}

// fetchCopy reads a copied stack where the previous one had its frames. The copy is in another
// processor's cache, and these reads, unlike the unwinder's, do not wait for one another.
func (r *Resolver) fetchCopy(ev *event.Event) {
	if len(ev.Regs) <= r.options.Arch.SP {
		return
	}
	sp := ev.Regs[r.options.Arch.SP]
	var sum byte
	for i := range r.unwound {
		if at := r.unwound[i].SP - sp - 1; at < uint64(len(ev.Memory)) {
			sum += ev.Memory[at]
		}
	}
	r.fetched = sum // or the compiler would remove the loop
}

// checkWalk compares a client's walk with the full unwinder's view of the same stack.
func (r *Resolver) checkWalk(walked stacks.ID, ev *event.Event) {
	unwound := r.fromCopy(ev)
	r.table.SPs = r.table.SPs[:0] // they are not the walk's
	if unwound == walked {
		r.Health.Checked++
		return
	}
	_, root := r.table.Stacks.Frames(unwound, r.ids[:0])
	copyWasCut := root == stacks.ID(unwind.MemoryInvalid)
	if !copyWasCut {
		r.Health.Checked++
		r.Health.Mismatched++
	}
}
