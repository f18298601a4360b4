package unwind

import (
	"slices"
	"testing"
)

// checkTrail changes each register and each word of the copy in turn. Whatever still matches the trail has to walk as before.
func (s *stopped) checkTrail(t *testing.T, space *Space, opts Options, mustHaveOne bool) {
	t.Helper()
	want, result := space.Unwind(s.regs, s.stack, opts, nil)
	var trail Trail
	if !space.Retrace(&trail, s.regs, s.stack, want, result.End) {
		if mustHaveOne {
			t.Errorf("%+v has no trail", want)
		}
		return
	}
	regs, stack := slices.Clone(s.regs), slices.Clone(s.stack)
	if !trail.Matches(regs, stack) || trail.Matches(regs, stack[:len(stack)-1]) {
		t.Fatal("a trail has to match its own copy, and no shorter one")
	}
	decisive := 0
	try := func(what string, i int) {
		if !trail.Matches(regs, stack) {
			decisive++
			return
		}
		if got, again := space.Unwind(regs, stack, opts, nil); !slices.Equal(got, want) || again.End != result.End {
			t.Fatalf("%s %d is not on the trail, but changes %+v to %+v", what, i, want, got)
		}
	}
	for i := range regs {
		regs[i] ^= 0x30
		try("register", i)
		regs[i] ^= 0x30
	}
	for i := 0; i < len(stack); i += s.arch.WordSize {
		stack[i] ^= 0x30
		try("offset", i)
		stack[i] ^= 0x30
	}
	if most := 2*len(want) + 2; decisive > most {
		t.Errorf("the trail has %d values for %d frames", decisive, len(want))
	}
}
