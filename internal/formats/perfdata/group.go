package perfdata

import (
	"iter"
	"math/bits"

	"nativehook/internal/formats/fields"
)

// With `perf record -e '{a,b}:S'` only a group's leader takes samples, and each holds the running
// count of every member. As in perf, such a sample belongs to each member whose count has risen,
// with the rise as its period.

// The bits of read_format, from perf_event_open(2).
const (
	readTimeEnabled = 1 << iota
	readTimeRunning
	readID
	readGroup
	readLost
)

// counters are the readings in a sample: for each event its count, its id, and perhaps more.
type counters struct {
	words     []byte
	entrySize int
}

// A counterKey is one of the kernel's counters.
type counterKey struct {
	id  uint64
	tid uint32 // 0 unless each thread counts by itself
}

// readsGroup reports whether the event's samples say what each member of its group has counted.
func (e *event) readsGroup() bool {
	return e.sampleType&sampleRead != 0 && e.readFormat&(readGroup|readID) == readGroup|readID
}

func readCounters(r *fields.Reader, format uint64) counters {
	count := uint64(1)
	if format&readGroup != 0 {
		count = r.U64()
	}
	r.Array(uint64(bits.OnesCount64(format&(readTimeEnabled|readTimeRunning))), 8)
	entrySize := 8 + 8*bits.OnesCount64(format&(readID|readLost))
	return counters{r.Array(count, uint64(entrySize)), entrySize}
}

// all yields each id and its count. It is only for the samples of an event that readsGroup.
func (c counters) all() iter.Seq2[uint64, uint64] {
	return func(yield func(id, count uint64) bool) {
		for rest := c.words; len(rest) > 0; rest = rest[c.entrySize:] {
			if !yield(le.Uint64(rest[8:]), le.Uint64(rest)) {
				return
			}
		}
	}
}

// countSample adds a sample to the counts of the events that it may belong to.
func (f *file) countSample(rec record) {
	e := f.eventOf(rec)
	if e == nil {
		return
	}
	var s sample
	if !e.readsGroup() || !s.parse(rec.body, e, f.recorder) {
		e.samples++
		return
	}
	for id, count := range s.counters.all() {
		if member := f.byID[id]; member != nil && count > 0 {
			member.samples++
		}
	}
}

// takeGroupPeriod sets a sample's period to the rise of the chosen event's count, and reports whether there is one.
func (a *analysis) takeGroupPeriod(s *sample) bool {
	for id, count := range s.counters.all() {
		if a.byID[id] != a.event {
			continue
		}
		key := counterKey{id: id}
		if a.event.inherited {
			key.tid = s.tid
		}
		previous := a.counted[key]
		a.counted[key] = count
		s.period = count - previous
		return count > previous
	}
	return false
}
