package record

import (
	"errors"
	"time"

	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/output"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
	"nativehook/writer"
)

const (
	shortestInterval = 10 * time.Millisecond
	longestInterval  = 5 * time.Minute
	// A shorter interval would hold too few samples to say anything, and cost more than they do.
	shortestSampledInterval = 50 * time.Millisecond
	// eventsInterval bounds what a killed daemon takes with it when every event is written.
	eventsInterval = time.Second
)

// intervals are the loop's side of the output: what is written, and when.
type intervals struct {
	feature.Parts
	widen             bool
	describe, written func(*writer.Status)

	out           *output.Output
	shown         writer.Process // what the output sees of the stages
	writesChanges bool           // every change goes to the output, and not only the totals
	holdsOutput   bool           // this goroutine has the output's lock
	err           error

	due time.Time
	// The most that was live at an interval, since the clock last called for one.
	writtenHeap, writtenMapped uint64
	writtenFrames              int // how many frames there were at the last interval
}

func newIntervals(parts feature.Parts, widen bool, describe, written func(*writer.Status)) *intervals {
	shown := writer.Process{Info: parts.Subject.Info, Heap: parts.Heap, Code: parts.Frames.Table()}
	return &intervals{Parts: parts, widen: widen, describe: describe, written: written, shown: shown}
}

func (i *intervals) connectTo(out *output.Output) {
	i.out = out
	i.writesChanges = out.WantsChanges()
	i.due = i.Subject.Began.Add(i.length())
	if i.writesChanges {
		i.Heap.Observe = func(c *stats.Change) { out.Change(&i.shown, c) }
	}
	if out.Trace == nil {
		return
	}
	if i.writesChanges && out.Trace.TakesOps() {
		i.Heap.ObserveOps = func(thread *stats.Thread, ops []event.Op) { out.Trace.Ops(&i.shown, thread, ops) }
	}
	// Write the process's record now, while the client waits for our first answer,
	// so that a parent precedes its children in the trace.
	defer i.lockOutput()()
	out.Trace.Introduce(&i.shown)
}

// lockOutput takes the output's lock unless the loop has it, and returns the function that undoes that.
func (i *intervals) lockOutput() (unlock func()) {
	if i.holdsOutput {
		return func() {}
	}
	i.out.Lock()
	i.holdsOutput = true
	return func() {
		i.holdsOutput = false
		i.out.Unlock()
	}
}

func (i *intervals) length() time.Duration {
	config := i.Subject.Config.Hook
	widening := max(time.Since(i.Subject.Began)/8, shortestInterval)
	if config.SampleInterval > 1 {
		widening = max(widening, shortestSampledInterval)
	}
	switch {
	case i.writesChanges:
		return min(widening, eventsInterval)
	case i.widen:
		return min(widening, longestInterval)
	}
	return time.Duration(config.StatisticsInterval) * time.Second
}

func (i *intervals) untilDue() time.Duration { return time.Until(i.due) }

// writeIfDue goes by the clock, and by growth: a rise may get us killed along with the process.
func (i *intervals) writeIfDue() {
	now := time.Now()
	heap, _ := i.Heap.Totals(stats.Malloc)
	mapped, _ := i.Heap.Totals(stats.Mmap)
	switch {
	case now.After(i.due):
		i.due = now.Add(i.length())
		i.writtenHeap, i.writtenMapped = heap.LiveBytes, mapped.LiveBytes
	case hasGrownMuch(i.writtenHeap, heap.LiveBytes), hasGrownMuch(i.writtenMapped, mapped.LiveBytes):
		i.writtenHeap = max(i.writtenHeap, heap.LiveBytes)
		i.writtenMapped = max(i.writtenMapped, mapped.LiveBytes)
	default:
		return
	}
	i.write()
}

// hasGrownMuch goes by a ratio, so that any rise takes few intervals.
func hasGrownMuch(before, now uint64) bool {
	const smallestRise = 8 << 20
	return now > before+max(smallestRise, before/16)
}

// endPartIfFull gives a file that has reached its size the interval that closes it.
func (i *intervals) endPartIfFull() {
	if i.writesChanges && i.out.Full() {
		i.write()
	}
}

// writeNewFrames has the frames that have no name yet get theirs.
func (i *intervals) writeNewFrames() {
	if len(i.shown.Code.Frames) > i.writtenFrames {
		i.write()
	}
}

func (i *intervals) nameMapping(ev *event.Event) {
	if i.writesChanges {
		i.out.NameMapping(&i.shown, ev)
	}
}

func (i *intervals) write()     { i.end(writer.Status{}) }
func (i *intervals) writeLast() { i.end(writer.Status{Last: true}) }

func (i *intervals) end(status writer.Status) {
	i.Frames.LookForNames()
	i.complete(&status)
	defer i.lockOutput()()
	if err := i.out.Interval(&i.shown, status); err != nil {
		i.err = err
	}
	i.Heap.EndInterval()
	i.Frames.Written()
	i.writtenFrames = len(i.shown.Code.Frames)
	i.written(&status)
}

// complete changes nothing but the status.
func (i *intervals) complete(status *writer.Status) {
	status.Time = writer.Now(i.Subject.Config.ClockID())
	status.Renamed = i.Frames.Renamed()
	i.describe(status)
}

func (i *intervals) preview(survivors bool) (*pb.Preview, error) {
	if i.out.Trace == nil {
		return nil, errors.New("a recording to text cannot be watched")
	}
	status := writer.Status{Survivors: survivors}
	i.complete(&status)
	defer i.lockOutput()()
	return i.out.Trace.Preview(&i.shown, status)
}
