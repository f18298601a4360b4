package stats

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"nativehook/internal/event"
)

func TestSurvivorsEqualAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := NewHeap(Options{})
		defer h.Close()
		// With so many threads before them, the ones below are summed when they end, or do not fit in a slot.
		for tid := range rapid.SampledFrom([]uint32{0, threadsWithOwnRows, wide - 2}).Draw(t, "idle threads") {
			h.Thread(100 + tid)
		}
		type born struct {
			mark uint32
			size uint64
		}
		model := map[uint64]born{}
		for range rapid.IntRange(1, 200).Draw(t, "steps") {
			ev := event.Event{TID: rapid.Uint32Range(1, 3).Draw(t, "tid"), Addr: rapid.Uint64Range(1, 20).Draw(t, "block") << 20}
			isMapping := ev.Addr>>20 > 16
			old, isLive := model[ev.Addr]
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action == 0:
				h.Mark()
				continue
			case action == 1:
				ev.Kind = event.ThreadStart
			case isLive:
				ev.Kind, ev.Size = map[bool]event.Kind{false: event.Free, true: event.Munmap}[isMapping], old.size
				delete(model, ev.Addr)
			default:
				ev.Kind = map[bool]event.Kind{false: event.Malloc, true: event.Mmap}[isMapping]
				ev.Size = rapid.SampledFrom([]uint64{8, 100, 70000}).Draw(t, "size")
				model[ev.Addr] = born{h.Marks(), ev.Size}
			}
			h.Apply(&ev, 0)
		}
		got, want := map[uint32]uint64{}, map[uint32]uint64{}
		for _, survivor := range h.Survivors() {
			got[survivor.AfterMark] += survivor.Bytes
		}
		for _, block := range model {
			if block.mark > 0 {
				want[block.mark] += block.size
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("bytes by mark are %v, want %v", got, want)
		}
		var ofThreads uint64
		for _, counters := range h.Threads(false) {
			ofThreads += counters.LiveBytes
		}
		if totals, _ := h.Totals(Malloc); ofThreads != totals.LiveBytes {
			t.Fatalf("the threads hold %d bytes, and the heap %d", ofThreads, totals.LiveBytes)
		}
	})
}

func TestPeaksSinceMarksAgreeWithCountingEachBlock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := NewHeap(Options{})
		defer h.Close()
		type liveBlock struct {
			size      uint64
			afterMark int
		}
		live := map[uint64]liveBlock{}
		var want []uint64
		for _, step := range rapid.SliceOfN(rapid.Uint64Range(0, 999), 0, 80).Draw(t, "steps") {
			addr := 16 * (step % 8)
			_, isLive := live[addr]
			e := malloc(1, addr, step)
			switch {
			case addr == 0:
				h.Mark()
				want = append(want, 0)
				continue
			case isLive:
				e = free(1, addr)
				delete(live, addr)
			default:
				live[addr] = liveBlock{step, len(want)}
			}
			h.Apply(&e, 0)
			for mark := range want {
				var newer uint64
				for _, b := range live {
					if b.afterMark > mark {
						newer += b.size
					}
				}
				want[mark] = max(want[mark], newer)
			}
		}
		if got := h.PeaksSinceMarks(Malloc); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
