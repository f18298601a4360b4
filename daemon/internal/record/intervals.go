package record

import (
	"time"

	"nativehook/daemon/internal/output"
	"nativehook/internal/event"
	"nativehook/internal/linux/procfs"
	"nativehook/stats"
	"nativehook/writer"
)

// This file is the loop's side of the output: what is written, and when.

const (
	shortestInterval = 10 * time.Millisecond
	longestInterval  = 5 * time.Minute
	// A shorter interval would hold too few samples to say anything, and cost more than they do.
	shortestSampledInterval = 50 * time.Millisecond
	// eventsInterval bounds what a killed daemon takes with it when every event is written.
	eventsInterval = time.Second
)

type intervals struct {
	writesChanges bool // every change goes to the output, and not only the totals
	holdsOutput   bool // this goroutine has the output's lock
	writtenFrames int  // how many frames there were at the last interval
}

// connectTo joins the stages to each other and to the output.
func (l *Loop) connectTo(out *output.Output) {
	l.out = out
	if l.traits.SendRunsTo != nil && l.frames.TakesRuns() {
		l.traits.SendRunsTo(l.handleRun)
	}
	l.intervals.writesChanges = out.WantsChanges()
	if l.intervals.writesChanges {
		l.heap.Observe = func(c *stats.Change) { out.Change(&l.shown, c) }
	}
	if out.Trace == nil {
		return
	}
	if l.intervals.writesChanges && out.Trace.TakesOps() {
		l.heap.ObserveOps = func(thread *stats.Thread, ops []event.Op) { out.Trace.Ops(&l.shown, thread, ops) }
	}
	// Write the process's record now, while the client waits for our first answer,
	// so that a parent precedes its children in the trace.
	defer l.lockOutput()()
	out.Trace.Introduce(&l.shown)
}

// lockOutput takes the output's lock unless the loop has it, and returns the function that undoes that.
func (l *Loop) lockOutput() (unlock func()) {
	if l.intervals.holdsOutput {
		return func() {}
	}
	l.out.Lock()
	l.intervals.holdsOutput = true
	return func() {
		l.intervals.holdsOutput = false
		l.out.Unlock()
	}
}

func (l *Loop) intervalLength() time.Duration {
	config := l.options.Config.Hook
	widening := max(time.Since(l.began)/8, shortestInterval)
	if config.SampleInterval > 1 {
		widening = max(widening, shortestSampledInterval)
	}
	switch {
	case l.intervals.writesChanges:
		return min(widening, eventsInterval)
	case l.options.WideningIntervals:
		return min(widening, longestInterval)
	}
	return time.Duration(config.StatisticsInterval) * time.Second
}

// endPartIfFull gives a file that has reached its size the interval that closes it.
func (l *Loop) endPartIfFull() {
	if l.intervals.writesChanges && l.out.Full() {
		l.writeInterval(false)
	}
}

func (l *Loop) hasUnwrittenFrames() bool { return len(l.shown.Code.Frames) > l.intervals.writtenFrames }

func (l *Loop) writeInterval(last bool) { l.endInterval(l.status(last)) }

func (l *Loop) status(last bool) writer.Status {
	snapshot := l.takeSnapshot(last)
	status := writer.Status{
		Time:    writer.Now(l.options.Config.ClockID()),
		Elapsed: int64(snapshot.Elapsed),
		Health:  snapshot.Health.message(),
		Last:    last,

		Allocator: l.allocators.Names(),
		Renamed:   l.frames.TakeRenamed(),
		Title:     l.readTitle(),
	}
	status.HighestRSS = l.censuses.highestRSS
	status.Censuses = l.censuses.toWrite(last)
	if last {
		status.Reachability = l.leaks.reach
	} else {
		status.RSS = procfs.Resident(l.target.PID) // at the end, the pid may be another program's
	}

	status.Survivors = last && l.heap.Marks() > 0
	return status
}

func (l *Loop) endInterval(status writer.Status) {
	defer l.lockOutput()()
	for _, note := range l.notes.takeUnwritten() {
		l.out.Note(note)
	}
	if err := l.out.Interval(&l.shown, status); err != nil {
		l.outputError = err
	}
	l.heap.EndInterval()
	l.censuses.forgetWritten()
	l.shown.Code.ReleasePages()
	l.intervals.writtenFrames = len(l.shown.Code.Frames)
}
