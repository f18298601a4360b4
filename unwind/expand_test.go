package unwind

import "testing"

// expand takes a stack as one letter a frame, and returns the guessed frames after a plus sign.
func expand(e *Expander, thread uint32, letters string, end End) (string, End) {
	var frames []Frame
	for _, letter := range letters {
		frames = append(frames, Frame{PC: uint64(letter), SP: 1000 - uint64(letter)})
	}
	frames, end, guessed := e.Expand(thread, frames, end)
	var text []byte
	for i, frame := range frames {
		if i == len(frames)-guessed {
			text = append(text, '+')
		}
		text = append(text, byte(frame.PC))
	}
	return string(text), end
}

func TestExpansionByOverlap(t *testing.T) {
	arrivals := [][3]string{ // overlap 0, 1 and 2
		{"FECBA", "FECBA", "FECBA"},
		{"GEC", "GEC+BA", "GEC+BA"},
		{"HB", "HB+A", "HB"},
		{"KCJ", "KCJ", "KCJ"},
		{"LC", "LC+J", "LC"},
		{"FE", "FE+CBA", "FE+CBA"},
		{"MC", "MC+BA", "MC"},
	}
	for overlap := range 3 {
		e := NewExpander(overlap, 0)
		for _, arrival := range arrivals {
			if got, _ := expand(e, 1, arrival[0], MemoryInvalid); got != arrival[overlap] {
				t.Errorf("overlap %d: got %s, want %s", overlap, got, arrival[overlap])
			}
		}
	}
}

func TestExpansionLimits(t *testing.T) {
	e := NewExpander(1, 5)
	expect := func(why string, thread uint32, stack string, end End, want string, wantEnd End) {
		t.Helper()
		if got, gotEnd := expand(e, thread, stack, end); got != want || gotEnd != wantEnd {
			t.Errorf("%s: got %s, %v; want %s, %v", why, got, gotEnd, want, wantEnd)
		}
	}
	expand(e, 1, "DCBA", Complete)
	expect("a cut stack ends as its donor did", 1, "EC", MemoryInvalid, "EC+BA", Complete)
	expect("the frame limit holds", 1, "HGFC", MemoryInvalid, "HGFC+B", MaxFramesExceeded)
	expect("a whole stack is left alone", 1, "IC", Complete, "IC", Complete)
	expect("threads share nothing", 2, "EC", MemoryInvalid, "EC", MemoryInvalid)
	if _, _, guessed := e.Expand(1, []Frame{{PC: 'C', SP: 8}}, MemoryInvalid); guessed != 0 {
		t.Error("a frame at another depth matched")
	}
	e.Forget(1)
	expect("an ended thread is forgotten", 1, "EC", MemoryInvalid, "EC", MemoryInvalid)
	expand(e, 3, "DCBA", Complete)
	for letter := range rune(stacksPerThread) {
		expand(e, 3, string('a'+letter), Complete)
	}
	expect("the oldest stack is dropped", 3, "EC", MemoryInvalid, "EC", MemoryInvalid)
}
