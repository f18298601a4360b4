package writer

import (
	"testing"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

type discardingSink struct{}

func (discardingSink) WriteRecord(string, []byte) error { return nil }
func (discardingSink) Close() error                     { return nil }

// BenchmarkLive gives the time for which a reader holds up the loop, when each of 100,000 sites has changed.
func BenchmarkLive(b *testing.B) {
	heap := stats.NewHeap(stats.Options{SitesBySize: true})
	defer heap.Close()
	heap.Mark()
	for block := range uint64(1_000_000) {
		heap.Apply(&event.Event{Kind: event.Malloc, TID: 1, Addr: 64 * (block + 1), Size: block % 100_000 % 50_000}, stacks.ID(block%100_000/50_000))
	}
	trace, err := NewTrace(discardingSink{}, TraceOptions{Config: &pb.NativeHookConfig{StatisticsInterval: 1}})
	if err != nil || heap.SiteCount() != 100_000 {
		b.Fatal(err, heap.SiteCount())
	}
	process := &Process{Info: &pb.Process{}, Heap: heap}
	for name, status := range map[string]Status{"preview": {}, "with the survivors of a million blocks": {Survivors: true}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := trace.Preview(process, status); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
