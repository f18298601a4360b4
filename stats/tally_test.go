package stats

import (
	"slices"
	"testing"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
)

type (
	amount = event.Amount
	change = event.AccountChange
)

// newTally has account 1 for thread 7 and stack 5, and account 2 for another thread's frees of its blocks.
func newTally(t *testing.T) (*Tally, *Heap) {
	h := replay(t, Options{}, nil)
	tally := NewTally(h)
	t.Cleanup(tally.Close)
	for _, opening := range []ev{{TID: 7, Addr: 1}, {TID: 8, Addr: 2, Size: 1}} {
		if err := tally.Open(&opening, stacks.ID(5)); err != nil {
			t.Fatal(err)
		}
	}
	return tally, h
}

func makes(blocks, bytes int64) change {
	made := amount{Blocks: blocks, Bytes: bytes}
	return change{Account: 1, Allocated: made, Live: made, LiveAtHigh: made}
}

func apply(t *testing.T, tally *Tally, counts event.Counts, blocks ...event.CountedBlock) {
	t.Helper()
	counts.Blocks = slices.Values(blocks)
	if _, err := tally.Apply(&counts); err != nil {
		t.Fatal(err)
	}
}

func TestARoundsHighIsThePeakOnlyIfItIsHigher(t *testing.T) {
	tally, h := newTally(t)
	apply(t, tally, event.Counts{Changes: []change{{Account: 2, Live: amount{Blocks: -2, Bytes: -90}}, makes(3, 100)}})
	h.EndInterval()
	apply(t, tally, event.Counts{Changes: []change{makes(1, 50), {Account: 2, Live: amount{Blocks: -1, Bytes: -50}}}})
	want := Counters{4, 150, 1, 10, 0, 100}
	if totals, intervalPeak := h.Totals(Malloc); totals != want || intervalPeak != 60 || h.Counters(1) != want || h.PeakAllocations(1) != 3 {
		t.Errorf("the totals are %+v, the interval's peak is %d, and the site has %+v", totals, intervalPeak, h.Counters(1))
	}
	for thread, counters := range h.Threads(false) {
		if thread.TID != 7 || counters != want {
			t.Errorf("thread %d has %+v", thread.TID, counters)
		}
	}
}

func TestImpossibleCountsChangeNothing(t *testing.T) {
	for name, lie := range map[string]change{
		"an unknown account":          {Account: 3},
		"more frees than blocks":      {Account: 2, Live: amount{Blocks: -2, Bytes: -10}},
		"more bytes freed than held":  {Account: 2, Live: amount{Blocks: -1, Bytes: -11}},
		"less than nothing at a high": {Account: 2, LiveAtHigh: amount{Bytes: -11}},
		"blocks from nowhere":         {Account: 1, Live: amount{Blocks: 1}},
		"allocations taken back":      {Account: 1, Allocated: amount{Blocks: -1}, Live: amount{Blocks: -1}, LiveAtHigh: amount{Blocks: -1}},
		"a sum that would overflow":   makes(1, 1<<62),
	} {
		tally, h := newTally(t)
		apply(t, tally, event.Counts{Changes: []change{makes(1, 10)}})
		_, err := tally.Apply(&event.Counts{Changes: []change{lie}})
		if totals, _ := h.Totals(Malloc); err == nil || totals != (Counters{1, 10, 1, 10, 0, 10}) {
			t.Errorf("%s: the error is %v, and the totals are %+v", name, err, totals)
		}
	}
}

func TestAnAccountIsOpenedOnceAndWithinTheTable(t *testing.T) {
	tally, _ := newTally(t)
	for _, opening := range []ev{{Addr: 0}, {Addr: 1}, {Addr: event.MaxAccounts}, {Addr: 3, Size: 4}, {Addr: 3, Size: 1 << 40}} {
		if tally.Open(&opening, 0) == nil {
			t.Errorf("account %d was opened for account %d", opening.Addr, opening.Size)
		}
	}
}

func TestTalliedBlocksStandStillWithinARound(t *testing.T) {
	tally, h := newTally(t)
	blocks := []event.CountedBlock{{Addr: 16, Size: 10, Account: 1}, {Addr: 48, Size: 1, Account: 9}}
	apply(t, tally, event.Counts{Changes: []change{makes(1, 10)}}, blocks...)
	first := slices.Collect(h.Live())
	blocks[0].Addr = 32
	if want := []Block{{Malloc, 1, 16, 10}}; !slices.Equal(first, want) || !slices.Equal(slices.Collect(h.Live()), want) {
		t.Errorf("the blocks are %v, and then %v", first, slices.Collect(h.Live()))
	}
	apply(t, tally, event.Counts{}, blocks...)
	if next := slices.Collect(h.Live()); next[0].Addr != 32 {
		t.Errorf("in the next round they are %v", next)
	}
}

func TestEventsGoOnWhereTheLastRoundEnded(t *testing.T) {
	tally, h := newTally(t)
	last := event.Counts{IsLast: true, Changes: []change{makes(4, 1111)}, Threads: []event.CountingThread{
		{TID: 7, LastBlock: 64, Resized: event.CountedBlock{Addr: 16, Size: 1, Account: 1}},
		{TID: 8, Resized: event.CountedBlock{Addr: 32, Size: 10, Account: 1}},
	}}
	apply(t, tally, last,
		event.CountedBlock{Addr: 32, Size: 100, Account: 1}, // it has the address that thread 8's realloc has left
		event.CountedBlock{Addr: 64, Size: 1000, Account: 1},
		event.CountedBlock{Addr: 80, Size: 5, Account: 1}) // it was never counted
	if !h.Resizing() {
		t.Error("no realloc is under way")
	}
	for _, next := range []ev{{Kind: event.ReleaseDone, TID: 8}, {Kind: event.ReleaseFailed, TID: 7}, free(7, 64)} {
		h.Apply(&next, 0)
	}
	live := slices.SortedFunc(h.Live(), func(a, b Block) int { return int(a.Addr) - int(b.Addr) })
	totals, _ := h.Totals(Malloc)
	if !slices.Equal(live, []Block{{Malloc, 1, 16, 1}, {Malloc, 1, 32, 100}}) || totals != (Counters{4, 1111, 2, 101, 1, 1111}) || h.Health != (Health{}) {
		t.Errorf("the blocks are %v, with %+v and %+v", live, totals, h.Health)
	}
}

func TestAReusedTIDDoesNotTakeCountsThatAreYetToCome(t *testing.T) {
	tally, h := newTally(t)
	earlier := h.Thread(7)
	h.Apply(&ev{Kind: event.ThreadStart, TID: 7}, 0)
	apply(t, tally, event.Counts{Changes: []change{makes(1, 10)}})
	if earlier.Allocations != 1 || h.Thread(7).Allocations != 0 {
		t.Errorf("the earlier thread has %d allocations, and the later %d", earlier.Allocations, h.Thread(7).Allocations)
	}
}
