package stats

import (
	"maps"
	"testing"

	"pgregory.net/rapid"

	"nativehook/internal/event"
)

func TestCollectorMovesAndReleasesRegions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := NewHeap(Options{})
		defer h.Close()
		want := map[uint64]uint64{}
		address := rapid.Uint64Range(1, 3000)
		for range 200 {
			e := ev{TID: 1, Addr: address.Draw(t, "address"), Size: 1}
			switch rapid.IntRange(0, 9).Draw(t, "step") {
			case 0:
				e.Kind, e.Size = event.TracedFreeRange, rapid.SampledFrom([]uint64{0, 1, 255, 700, 1 << 40}).Draw(t, "length")
				maps.DeleteFunc(want, func(addr, _ uint64) bool { return addr >= e.Addr && addr < e.Addr+e.Size })
			case 1, 2:
				e.Kind, e.Offset, e.Size = event.TracedMove, address.Draw(t, "target"), 2
				if want[e.Addr] != 0 {
					delete(want, e.Addr)
					want[e.Offset] = e.Size
				}
			default:
				e.Kind = event.TracedAlloc
				want[e.Addr] = e.Size
			}
			h.Apply(&e, 0)
		}
		got := map[uint64]uint64{}
		for b := range h.Live() {
			got[b.Addr] = b.Size
		}
		if !maps.Equal(got, want) {
			t.Fatalf("the live blocks are %v, want %v", got, want)
		}
	})
}
