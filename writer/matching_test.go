package writer

import (
	"fmt"
	"slices"
	"testing"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

type changeLog struct {
	Output
	lines []string
}

func (l *changeLog) Interval(*Process, Status) error { return nil }

func (l *changeLog) Change(_ *Process, c *stats.Change) {
	l.lines = append(l.lines, fmt.Sprintf("%s %#x", []string{"new", "gone", "left"}[c.Fate], c.Addr))
}

func TestMatchingDropsOnlyWholePairsOfOneWindow(t *testing.T) {
	log, p := new(changeLog), &Process{Info: &pb.Process{}, Heap: stats.NewHeap(stats.Options{})}
	defer p.Heap.Close()
	out := WithMatching(log, &pb.NativeHookConfig{MallocFreeMatchingInterval: 10})
	p.Heap.Observe = func(c *stats.Change) { out.Change(p, c) }
	for _, ev := range []event.Event{
		{Kind: event.Malloc, Addr: 0x10, Time: 1e9}, {Kind: event.Free, Addr: 0x10, Time: 2e9},
		{Kind: event.Malloc, Addr: 0x20, Time: 3e9},
		{Kind: event.Mmap, Addr: 0x1000, Size: 0x1000, Time: 4e9}, {Kind: event.Munmap, Addr: 0x1000, Size: 0x1000, Time: 5e9},
		{Kind: event.Mmap, Addr: 0x4000, Size: 0x2000, Time: 6e9}, {Kind: event.Munmap, Addr: 0x4000, Size: 0x1000, Time: 7e9},
		{Kind: event.Free, Addr: 0x20, Time: 12e9}, {Kind: event.Malloc, Addr: 0x20, Time: 13e9},
	} {
		p.Heap.Apply(&ev, 0)
	}
	want := []string{"new 0x20", "new 0x4000", "gone 0x4000", "left 0x5000", "gone 0x20", "new 0x20"}
	if _ = out.Interval(p, Status{Time: 14e9}); !slices.Equal(log.lines, want[:4]) {
		t.Errorf("the first window gave %q", log.lines)
	}
	if _ = out.Interval(p, Status{Time: 15e9, Last: true}); !slices.Equal(log.lines, want) {
		t.Errorf("got %q, want %q", log.lines, want)
	}
}
