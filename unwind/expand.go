package unwind

import "slices"

const stacksPerThread = 10

// An Expander completes stacks that the copy limit cut short, from recent stacks
// of the same thread, as hiperf does. What it adds is a guess: two callers can
// reach one function at the same stack depth. It belongs to one goroutine.
type Expander struct {
	overlap, maxFrames int
	threads            map[uint32]*[]recentStack // oldest first
}

type recentStack struct {
	frames []Frame
	end    End
}

// NewExpander returns an Expander that joins two stacks where overlap frames in a
// row have the same pc and sp. An overlap of 0 turns it off. No result has more
// than maxFrames frames; 0 means 512.
func NewExpander(overlap, maxFrames int) *Expander {
	if maxFrames <= 0 {
		maxFrames = defaultMaxFrames
	}
	return &Expander{overlap, maxFrames, map[uint32]*[]recentStack{}}
}

// Expand takes each stack of a thread in turn, whole ones too, with the reason
// it ended. If that is MemoryInvalid it may append frames. It returns the stack,
// the reason that it now ends, and how many of its outer frames are guesses.
func (e *Expander) Expand(thread uint32, frames []Frame, end End) (_ []Frame, _ End, guessed int) {
	if e.overlap <= 0 || len(frames) < e.overlap {
		return frames, end, 0
	}
	recent := e.threads[thread]
	if recent == nil {
		recent = new([]recentStack)
		e.threads[thread] = recent
	}
	if end == MemoryInvalid {
		for _, donor := range slices.Backward(*recent) {
			outer := framesAfter(donor.frames, frames[len(frames)-e.overlap:])
			if len(outer) == 0 {
				continue
			}
			guessed, end = len(outer), donor.end
			if room := max(0, e.maxFrames-len(frames)); guessed > room {
				guessed, end = room, MaxFramesExceeded
			}
			frames = append(frames, outer[:guessed]...)
			break
		}
	}
	*recent = remember(*recent, frames, end)
	return frames, end, guessed
}

// Forget drops a thread's stacks. Call it when the thread exits or calls exec.
func (e *Expander) Forget(thread uint32) { delete(e.threads, thread) }

// framesAfter returns what follows the first place in stack where run stands.
func framesAfter(stack, run []Frame) []Frame {
	same := func(a, b Frame) bool { return a.PC == b.PC && a.SP == b.SP }
	for i := 0; i+len(run) <= len(stack); i++ {
		if same(stack[i], run[0]) && slices.EqualFunc(stack[i:i+len(run)], run, same) {
			return stack[i+len(run):]
		}
	}
	return nil
}

// remember stores a stack as the newest. It takes the place, and the memory, of
// one with the same innermost pc, or else of the oldest.
func remember(recent []recentStack, frames []Frame, end End) []recentStack {
	i := slices.IndexFunc(recent, func(s recentStack) bool { return s.frames[0].PC == frames[0].PC })
	if i < 0 && len(recent) == stacksPerThread {
		i = 0
	}
	var buffer []Frame
	if i >= 0 {
		buffer = recent[i].frames[:0]
		recent = slices.Delete(recent, i, i+1)
	}
	return append(recent, recentStack{append(buffer, frames...), end})
}
