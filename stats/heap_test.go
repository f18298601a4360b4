package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
)

type ev = event.Event

func malloc(tid uint32, addr, size uint64) ev {
	return ev{Kind: event.Malloc, TID: tid, Addr: addr, Size: size}
}
func free(tid uint32, addr uint64) ev { return ev{Kind: event.Free, TID: tid, Addr: addr} }
func mmap(tid uint32, addr, size uint64) ev {
	return ev{Kind: event.Mmap, TID: tid, Addr: addr, Size: size}
}
func munmap(tid uint32, addr, size uint64) ev {
	return ev{Kind: event.Munmap, TID: tid, Addr: addr, Size: size}
}
func begin(tid uint32, addr, size uint64) ev {
	return ev{Kind: event.ReleaseBegin, TID: tid, Addr: addr, Size: size}
}
func completing(e ev) ev        { e.Completes = true; return e }
func early(e ev) ev             { e.Early = true; return e }
func ordered(ms int64, e ev) ev { e.TimeOrders = true; return at(ms, e) }
func at(ms int64, e ev) ev      { e.Time = ms * 1e6; return e }

func replay(t testing.TB, options Options, events []ev) *Heap {
	h := NewHeap(options)
	t.Cleanup(h.Close)
	for i := range events {
		h.Apply(&events[i], 0)
	}
	return h
}

func TestTotals(t *testing.T) {
	late := Options{LateFrees: true}
	failed, done := ev{Kind: event.ReleaseFailed, TID: 1}, ev{Kind: event.ReleaseDone, TID: 1}
	for name, tc := range map[string]struct {
		options Options
		kind    Type
		events  []ev
		want    Counters // allocations, bytes, live, live bytes, temporaries, peak
		health  Health
	}{
		"a spike outlives its free": {events: []ev{malloc(1, 16, 100), malloc(1, 32, 50), free(1, 16)}, want: Counters{2, 150, 1, 50, 0, 150}},
		"another thread's allocation does not end a temporary": {
			events: []ev{malloc(1, 16, 8), malloc(2, 32, 8), free(1, 16), free(1, 32)}, want: Counters{2, 16, 0, 0, 1, 16}},
		"an unknown free is tallied, a null one is not": {events: []ev{free(1, 99), free(1, 0), malloc(1, 0, 8)}, health: Health{UnknownFrees: 1}},
		"an allocation replaces a live block": {
			events: []ev{malloc(1, 16, 8), malloc(1, 16, 5)}, want: Counters{2, 13, 1, 5, 0, 8}, health: Health{ReplacedBlocks: 1}},
		"sizes past 4 GiB":                 {events: []ev{malloc(1, 16, 5<<30), malloc(1, 32, 65535), free(1, 16)}, want: Counters{2, 5<<30 + 65535, 1, 65535, 0, 5<<30 + 65535}},
		"realloc swaps in one step":        {events: []ev{malloc(1, 16, 60), begin(1, 16, 0), completing(malloc(1, 32, 70))}, want: Counters{2, 130, 1, 70, 1, 70}},
		"a failed realloc changes nothing": {events: []ev{malloc(1, 16, 60), begin(1, 16, 0), failed}, want: Counters{1, 60, 1, 60, 0, 60}},
		"the old address is reused during a realloc": {
			events: []ev{malloc(1, 16, 60), begin(1, 16, 0), malloc(2, 16, 5), completing(malloc(1, 32, 70))}, want: Counters{3, 135, 2, 75, 1, 75}},
		"the address of an unknown block is reused during its realloc": {
			events: []ev{begin(1, 16, 0), malloc(2, 16, 5), completing(malloc(1, 32, 70))}, want: Counters{2, 75, 2, 75, 0, 75}, health: Health{UnknownFrees: 1}},
		"a handler's munmap inside a realloc": {
			events: []ev{malloc(1, 16, 60), begin(1, 16, 0), begin(1, 0x1000, 0x1000), done, completing(malloc(1, 32, 70))}, want: Counters{2, 130, 1, 70, 1, 70}},
		"a handler's realloc whose old address is reused leaves the outer one to fail": {
			events: []ev{malloc(1, 16, 60), malloc(1, 32, 7), begin(1, 16, 0), begin(1, 32, 0), malloc(2, 32, 5), completing(malloc(1, 48, 9)), failed},
			want:   Counters{4, 81, 3, 74, 1, 74}},
		"size classes": {options: Options{SizeClasses: true}, events: []ev{malloc(1, 16, 129), malloc(1, 32, 1), free(1, 16)}, want: Counters{2, 168, 1, 8, 0, 168}},

		"a late free releases nothing": {options: late,
			events: []ev{malloc(1, 16, 8), malloc(2, 16, 5), free(1, 16)}, want: Counters{2, 13, 1, 5, 0, 8}, health: Health{ReplacedBlocks: 1}},
		"the new block's maker pays no debt": {options: late,
			events: []ev{malloc(1, 16, 8), malloc(2, 16, 5), free(2, 16), free(1, 16)}, want: Counters{2, 13, 0, 0, 1, 8}, health: Health{ReplacedBlocks: 1}},
		"a debt lapses": {options: late,
			events: []ev{malloc(1, 16, 8), at(1, malloc(2, 16, 5)), at(1500, free(1, 16))}, want: Counters{2, 13, 0, 0, 0, 8}, health: Health{ReplacedBlocks: 1, LapsedFrees: 1}},
		"a free timed before its call and after the allocation is not late": {options: late,
			events: []ev{malloc(1, 16, 8), at(2, malloc(2, 16, 5)), at(3, early(free(1, 16)))}, want: Counters{2, 13, 0, 0, 0, 8}, health: Health{ReplacedBlocks: 1}},
		"a free older than the live block releases nothing": {options: late,
			events: []ev{ordered(2, malloc(2, 16, 5)), ordered(1, free(1, 16))}, want: Counters{1, 5, 1, 5, 0, 5}, health: Health{UnknownFrees: 1}},
		"equal times decide nothing": {options: late,
			events: []ev{ordered(2, malloc(2, 16, 5)), ordered(2, free(1, 16))}, want: Counters{1, 5, 0, 0, 0, 5}},
		"a clock that is set back makes no leak": {options: late,
			events: []ev{ordered(9, malloc(1, 16, 5)), ordered(1, free(1, 16))}, want: Counters{1, 5, 0, 0, 1, 5}},
		"a munmap older than the mapping releases nothing": {kind: Mmap, options: late,
			events: []ev{at(2, mmap(2, 0x1000, 0x1000)), ordered(1, munmap(1, 0x1000, 0x2000))}, want: Counters{1, 0x1000, 1, 0x1000, 0, 0x1000}},

		"a munmap in the middle splits": {kind: Mmap, events: []ev{mmap(1, 0x1000, 0x3000), munmap(1, 0x2000, 1)}, want: Counters{1, 0x3000, 1, 0x2000, 0, 0x3000}},
		"one munmap ends two mappings":  {kind: Mmap, events: []ev{mmap(1, 0x1000, 100), mmap(1, 0x2000, 5000), munmap(1, 0x1000, 0x2001)}, want: Counters{2, 5100, 0, 0, 0, 5100}},
		"a fixed mapping replaces":      {kind: Mmap, events: []ev{mmap(1, 0x1000, 0x2000), mmap(1, 0x2000, 0x2000)}, want: Counters{2, 0x4000, 2, 0x3000, 0, 0x3000}},
		"a munmap spares what was mapped since it began": {kind: Mmap,
			events: []ev{mmap(1, 0x1000, 0x2000), begin(1, 0x1000, 0x2000), mmap(2, 0x1000, 0x1000), done}, want: Counters{2, 0x3000, 1, 0x1000, 0, 0x2000}},
		"a handler's munmap inside another": {kind: Mmap,
			events: []ev{mmap(1, 0x1000, 0x1000), begin(1, 0x1000, 0x1000), mmap(1, 0x2000, 5), begin(1, 0x2000, 5), done, done}, want: Counters{2, 0x1005, 0, 0, 0, 0x1005}},
		"a handler's failed munmap inside an mremap": {kind: Mmap,
			events: []ev{mmap(1, 0x1000, 0x1000), begin(1, 0x1000, 0x1000), begin(1, 1, 5), failed, completing(mmap(1, 0x4000, 0x2000))}, want: Counters{2, 0x3000, 1, 0x2000, 0, 0x2000}},
		"a late munmap spares the new mapping": {kind: Mmap, options: late,
			events: []ev{mmap(1, 0x1000, 0x2000), mmap(2, 0x1000, 0x1000), munmap(1, 0x1000, 0x2000)}, want: Counters{2, 0x3000, 1, 0x1000, 0, 0x2000}, health: Health{ReplacedBlocks: 1}},
		"a pool's block is apart from the heap block it lies in": {kind: Traced,
			events: []ev{malloc(1, 16, 99), {Kind: event.TracedAlloc, TID: 1, Addr: 16, Size: 7}, free(1, 16)}, want: Counters{1, 7, 1, 7, 0, 7}},
	} {
		h := replay(t, tc.options, tc.events)
		if got, _ := h.Totals(tc.kind); got != tc.want || h.Health != tc.health {
			t.Errorf("%s: got %+v %+v, want %+v %+v", name, got, h.Health, tc.want, tc.health)
		}
	}
}

func TestReleasesWithoutAnOutcomeDoNotPileUp(t *testing.T) {
	events := append([]ev{begin(1, 16, 0)}, slices.Repeat([]ev{begin(1, 0x1000, 0x1000)}, 1000)...)
	h := replay(t, Options{}, events)
	if len(h.pending) != mostNestedReleases || h.Resizing() {
		t.Errorf("%d are kept, and Resizing is %v", len(h.pending), h.Resizing())
	}
	h.EndThread(h.Thread(1))
	if len(h.pending) != 0 {
		t.Errorf("%d are kept for a thread that has ended", len(h.pending))
	}
}

func TestALateFreeIsKnownHoweverLateItIsRead(t *testing.T) {
	h := replay(t, Options{LateFrees: true}, []ev{at(1, malloc(1, 16, 8)), at(2, malloc(2, 16, 5)), at(5000, malloc(2, 32, 1))})
	h.EndInterval()
	lateFree := at(2, free(1, 16))
	h.Apply(&lateFree, 0)
	if got, _ := h.Totals(Malloc); got.LiveBytes != 6 || h.Health.LapsedFrees != 0 {
		t.Errorf("%d bytes are live, want 6; health is %+v", got.LiveBytes, h.Health)
	}
}

func TestSizeClass(t *testing.T) {
	for size, want := range map[uint64]uint64{0: 0, 1: 8, 8: 8, 9: 16, 17: 32, 128: 128, 129: 160, 256: 256, 257: 320, 5 << 30: 5 << 30, 1<<64 - 1: 1<<64 - 1} {
		if got := SizeClass(size); got != want {
			t.Errorf("SizeClass(%d) = %d, want %d", size, got, want)
		}
	}
}

// The model copies every stack's bytes at each new peak, which the Heap avoids.
func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1))
		span := rapid.Uint64Range(1, 5000).Draw(t, "addresses")
		h := NewHeap(Options{})
		defer h.Close()
		live := map[uint64][2]uint64{}
		var bytes, atPeak [stacks.Roots]uint64
		var total, peak uint64
		for range 4000 {
			addr := 16 + 16*random.Uint64N(span)
			if b, ok := live[addr]; ok {
				h.Apply(&ev{Kind: event.Free, TID: 1, Addr: addr}, 0)
				delete(live, addr)
				bytes[b[0]], total = bytes[b[0]]-b[1], total-b[1]
				continue
			}
			stack, size := random.Uint64N(stacks.Roots), random.Uint64N(70000)
			h.Apply(&ev{Kind: event.Malloc, TID: 1, Addr: addr, Size: size}, stacks.ID(stack))
			live[addr] = [2]uint64{stack, size}
			if bytes[stack], total = bytes[stack]+size, total+size; total > peak {
				peak, atPeak = total, bytes
			}
		}
		for id := range h.ChangedSites() {
			stack, got := h.Site(id).Stack, h.Counters(id)
			if got.LiveBytes != bytes[stack] || got.PeakBytes != atPeak[stack] {
				t.Fatalf("stack %d: %+v, want %d live and %d at the peak", stack, got, bytes[stack], atPeak[stack])
			}
		}
		if got, _ := h.Totals(Malloc); got.PeakBytes != peak || len(slices.Collect(h.Live())) != len(live) {
			t.Fatalf("totals %+v, want peak %d and %d live blocks", got, peak, len(live))
		}
	})
}

func TestSamplingIsUnbiasedForMixedSizes(t *testing.T) {
	const interval, rounds = 4096, 300000
	random := rand.New(rand.NewPCG(1, 2))
	h := replay(t, Options{SampleInterval: interval}, nil)
	for range rounds {
		for _, size := range []uint64{100, 4000, 9000} {
			if size >= interval || random.ExpFloat64()*interval < float64(size) {
				h.Apply(&ev{Kind: event.Malloc, TID: 1, Addr: 16, Size: size}, 0)
				h.Apply(&ev{Kind: event.Free, TID: 1, Addr: 16}, 0)
			}
		}
	}
	got, _ := h.Totals(Malloc)
	if math.Abs(float64(got.Allocations)/(3*rounds)-1) > 0.01 || math.Abs(float64(got.AllocatedBytes)/(13100*rounds)-1) > 0.01 || got.LiveBytes != 0 {
		t.Errorf("estimated %+v, want about %d allocations of %d bytes and none live", got, 3*rounds, uint64(13100*rounds))
	}
}
