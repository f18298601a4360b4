package reach

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestASpanSetAndItsOutsideDivideEveryAddress(t *testing.T) {
	anySpan := rapid.Custom(func(t *rapid.T) span {
		return span{rapid.Uint64Range(0, 40).Draw(t, "start"), rapid.Uint64Range(0, 40).Draw(t, "end")}
	})
	rapid.Check(t, func(t *rapid.T) {
		spans, whole := rapid.SliceOfN(anySpan, 0, 6).Draw(t, "spans"), anySpan.Draw(t, "whole")
		set := newSpanSet(spans)
		outside := set.outside(whole)
		for address := range uint64(41) {
			holds := func(s span) bool { return s.holds(address) }
			isIn := slices.ContainsFunc(spans, holds)
			if set.holds(address) != isIn || slices.ContainsFunc(outside, holds) != (whole.holds(address) && !isIn) {
				t.Fatalf("at %d: the set is %v, and outside it %v", address, set, outside)
			}
		}
	})
}
