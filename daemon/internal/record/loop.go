// Package record is the loop of one address space. It knows only the order of things: drain
// the ring through the pipeline, let each feature act, answer requests, write the interval.
//
// It runs on one goroutine, which owns the client, the frames, the heap and the features. Other
// goroutines read its Progress, or Ask it. Whatever goes wrong in it, even a panic, ends this one recording.
package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/output"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/frames"
	"nativehook/stats"
	"nativehook/writer"
)

// Options are what the loops of one session have in common.
type Options struct {
	Files    *output.Files
	Binaries *frames.Binaries

	WideningIntervals, Expand bool
}

// A Target is a client that has shaken hands, and what is known of its process.
type Target struct {
	subject.Facts
	Client   hook.Client
	Counting stats.Options // what depends on the client
	Maps     []byte        // at the handshake, if the client does not send them
}

// longestWait is how soon a few events, or the end of a process, are noticed.
const longestWait = 100 * time.Millisecond

// A Loop records one address space. Only Stop, Wake, Progress and Ask may be called from other goroutines.
type Loop struct {
	subject   *subject.Subject
	client    hook.Client
	files     *output.Files
	pipeline  *pipeline
	intervals *intervals
	features  []feature.Feature
	requests  requests

	firstMaps  []byte
	hasStopped bool  // the features and the client have been told
	fault      error // what has ended this recording early

	stopping atomic.Bool
	progress atomic.Pointer[Progress]
}

// New sets up the stages. The Loop owns the target's client from now on, and must be closed.
func New(target Target, options *Options) *Loop {
	l := &Loop{subject: subject.New(target.Facts, target.Client), client: target.Client, files: options.Files, firstMaps: target.Maps}
	l.pipeline = newPipeline(l.subject, target, options, l.observe)
	l.intervals = newIntervals(l.Parts(), options.WideningIntervals, l.describe, l.written)
	l.pipeline.intervals = l.intervals
	l.publishProgress(false)
	return l
}

// Parts returns what a feature may look at.
func (l *Loop) Parts() feature.Parts { return l.pipeline.Parts }

// Add gives the loop more features. Call it before Run.
func (l *Loop) Add(features ...feature.Feature) { l.features = append(l.features, features...) }

// Run records until the process ends or Stop is called, and then sees the client off.
// Its error is the output's, which concerns the whole session. See also Fault.
func (l *Loop) Run(out *output.Output) error {
	l.intervals.connectTo(out)
	l.guard(l.drainUntilEnd)
	for _, f := range l.features {
		l.guard(f.Finish)
	}
	l.listIfUnrecorded()
	l.guard(l.intervals.writeLast)
	l.publishProgress(true)
	l.Dismiss()
	return l.intervals.err
}

func (l *Loop) drainUntilEnd() {
	if len(l.firstMaps) > 0 {
		l.pipeline.changeMaps(&event.Event{Kind: event.Maps, Text: l.firstMaps})
		l.firstMaps = nil
	}
	for l.intervals.err == nil {
		isLastDrain := l.client.Ended()
		l.requests.take()
		if err := l.Drain(); err != nil {
			l.endEarly(err)
			return
		}
		if isLastDrain || l.letFeaturesAct() {
			return
		}
		if !l.client.IsHeldUp() || l.requests.areOverdue() {
			l.requests.answer()
		}
		l.intervals.writeIfDue()
		l.client.Wait(min(l.intervals.untilDue(), longestWait))
	}
}

// Drain counts what the client has logged so far.
func (l *Loop) Drain() error {
	defer l.publishProgress(false)
	return l.pipeline.drain()
}

// letFeaturesAct reports whether one of them has concluded the recording.
func (l *Loop) letFeaturesAct() (concluded bool) {
	stopsNow := l.stopping.Load() && !l.hasStopped
	for _, f := range l.features {
		f.Act()
		if stopsNow {
			f.Stop()
		}
	}
	if stopsNow {
		l.hasStopped = true
		l.client.Stop()
	}
	return slices.ContainsFunc(l.features, feature.Feature.Concluded)
}

func (l *Loop) observe(ev *event.Event) {
	for _, f := range l.features {
		f.Observe(ev)
	}
}

func (l *Loop) describe(status *writer.Status) {
	l.subject.Describe(status)
	status.Health = l.pipeline.health(l.fault)
	for _, f := range l.features {
		f.Describe(status)
	}
}

func (l *Loop) written(status *writer.Status) {
	l.subject.Written(status)
	for _, f := range l.features {
		f.Written(status)
	}
}

// EndInterval writes an interval now.
func (l *Loop) EndInterval() { l.intervals.write() }

// Preview returns what a reader needs, beside the file, to know the present. With survivors it
// says which marks the live blocks came after, which costs a pass over them all.
func (l *Loop) Preview(survivors bool) (*pb.Preview, error) { return l.intervals.preview(survivors) }

// Ask runs work on the loop's goroutine, once that has read every event which was logged before
// now. If the recording ends first, work does not run. After an error it may still run, later.
func (l *Loop) Ask(ctx context.Context, work func()) error {
	select {
	case <-l.requests.add(work, l.client.Wake):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// guard runs a step of the loop. If that panics, the recording ends with a note.
func (l *Loop) guard(step func()) {
	defer func() {
		if cause := recover(); cause != nil {
			l.endEarly(fmt.Errorf("%w: %v", errPanic, cause))
		}
	}()
	step()
}

// endEarly says why the rest of the process's life is not recorded.
func (l *Loop) endEarly(err error) {
	if errors.Is(err, hook.ErrNoRing) { // then nothing was recorded, which the session reports
		l.fault = err
		return
	}
	reason, outcome := explain(err)
	if reason == brokeProtocol {
		l.fault = err
	}
	l.subject.NoteAlways(fmt.Sprintf("%s %s: %v", l.subject, outcome, err))
	l.subject.LeavesOut(coverage.EndedEarly, reason)
}

// Fault returns what ended the recording before its time, or nil.
func (l *Loop) Fault() error { return l.fault }

// listIfUnrecorded lists a process of which a part went unseen.
func (l *Loop) listIfUnrecorded() {
	reasons := l.subject.Coverage().Reasons(coverage.EndedEarly, coverage.Unhooked)
	if len(reasons) > 0 {
		l.files.ListUnrecorded(&pb.Unrecorded{Pid: l.subject.Info.Pid, Command: l.subject.Info.Command, Reason: strings.Join(reasons, "; ")})
	}
}

// Progress returns the state after the latest drain.
func (l *Loop) Progress() Progress { return *l.progress.Load() }

func (l *Loop) publishProgress(ended bool) { l.progress.Store(l.pipeline.progress(l.fault, ended)) }

// Stop asks the loop to stop the client. Run returns when the rest has been read.
func (l *Loop) Stop() {
	l.stopping.Store(true)
	l.client.Wake()
}

// Wake makes the loop look whether its process has ended.
func (l *Loop) Wake() { l.client.Wake() }

// Dismiss stops the client, and throws away what it logs until it has stopped.
func (l *Loop) Dismiss() {
	l.requests.end()
	l.client.SendRunsTo(nil)
	ended := l.client.Ended()
	l.client.Stop() // even one that has ended may wait for this, to exit
	for ; !ended; ended = l.client.Ended() {
		discard(l.client)
		l.client.Wait(shortestInterval)
	}
}

// discard makes room in the ring. A broken one, or a decoder that panics, has been reported already.
func discard(client hook.Client) {
	defer func() { _ = recover() }()
	_ = client.Drain(func(*event.Event) {})
}

// Close gives back the tables and the ring.
func (l *Loop) Close() error {
	l.requests.end()
	l.pipeline.tally.Close()
	l.pipeline.Heap.Close()
	l.pipeline.Frames.Close()
	return l.client.Close()
}
