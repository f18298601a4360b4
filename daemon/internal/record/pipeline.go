package record

import (
	"cmp"
	"errors"
	"os"

	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/scripts"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/event"
	"nativehook/internal/frames"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// A pipeline passes each event one way:
//
//	           ┌─ what the client has counted itself ────────────────────┐
//	hook ──────┼─ runs of plain mallocs and frees ───────────► stacks ───┼─► stats ─► writer
//	           └─ any other event, by itself ────────────────► frames ───┘
type pipeline struct {
	feature.Parts
	client    hook.Client
	intervals *intervals
	threads   *subject.Threads
	observe   func(*event.Event) // tells the features
	siteOf    stacks.Labeler
	tally     *stats.Tally
	events    uint64
	miscount  error // the first thing wrong with the client's own counts
}

func newPipeline(s *subject.Subject, target Target, options *Options, observe func(*event.Event)) *pipeline {
	config := s.Config.Hook
	target.Counting.SampleInterval = uint64(config.SampleInterval)
	target.Counting.PageSize = uint64(os.Getpagesize())
	s.Info.SizeClasses = target.Counting.SizeClasses

	p := &pipeline{client: target.Client, observe: observe}
	p.Subject = s
	p.Heap = stats.NewHeap(target.Counting)
	p.Frames = frames.NewResolver(frames.Options{
		PID:      s.PID,
		Arch:     s.Arch,
		Client:   p.client.Traits(),
		Process:  s.Process,
		Binaries: options.Binaries,
		Config:   config,
		Expand:   options.Expand,
		Note:     func(message string) { s.Notef("%s", message) },
		PerfMaps: func() frames.PerfMaps { return scripts.PerfMaps(s) },
	})
	p.threads = subject.NewThreads(s.PID, p.Heap, p.Frames.Table().Stacks)
	p.siteOf = p.Heap.SiteOf
	p.tally = stats.NewTally(p.Heap)
	if frames.KeepsStacks(config) {
		p.client.SendRunsTo(p.handleRun)
	}
	return p
}

func (p *pipeline) drain() error {
	if p.intervals.writesChanges {
		defer p.intervals.lockOutput()()
	}
	p.threads.FindEnded()
	if err := p.client.Drain(p.handle); err != nil || p.miscount != nil {
		return cmp.Or(p.miscount, err)
	}
	if !p.client.IsHeldUp() {
		p.threads.ForgetEnded()
	}
	if p.Frames.Table().Stacks.Invalid > 0 {
		return errors.New("a stack has a frame that was never published")
	}
	return checkMemory(p.Parts)
}

// handleRun takes many plain mallocs and frees at once. Their frames have ids already.
func (p *pipeline) handleRun(run *event.Run) {
	p.events += uint64(len(run.Ops))
	p.Heap.ExpectRun(run)
	p.Frames.Table().Stacks.ResolveRun(run, p.siteOf)
	p.Heap.ApplyRun(run)
	p.intervals.endPartIfFull()
}

// handleTally takes the events of a client that counts its heap blocks itself.
func (p *pipeline) handleTally(ev *event.Event) (err error) {
	if ev.Kind == event.Account {
		stack, _ := p.Frames.Resolve(ev)
		return p.tally.Open(ev, stack)
	}
	calls, err := p.tally.Apply(ev.Counts)
	p.events += calls
	if ev.Counts.IsLast {
		p.observe(ev)
	}
	return err
}

// handle takes one event through the stages.
func (p *pipeline) handle(ev *event.Event) {
	if p.miscount != nil {
		return
	}
	if ev.Kind == event.Account || ev.Kind == event.Counted {
		p.miscount = p.handleTally(ev)
		return
	}
	if ev.Kind != event.AllocatorStats { // even a silenced client sends those
		p.events++
	}
	stack, wanted := p.Frames.Resolve(ev)
	if !wanted && ev.Kind.Allocates() {
		// The block is filtered out, but a realloc must still release its old one.
		// The heap counts nothing at address 0.
		ev.Addr = 0
	}
	p.Heap.Apply(ev, stack)
	if ev.Kind != event.Malloc && ev.Kind != event.Free {
		ev.StackID = uint32(stack)
		p.handleRare(ev)
	}
	p.intervals.endPartIfFull()
}

// handleRare acts on the events that concern more than the counters.
func (p *pipeline) handleRare(ev *event.Event) {
	switch ev.Kind {
	case event.Maps:
		p.changeMaps(ev)
		return
	case event.ThreadStart:
		p.threads.Started(ev.TID)
		p.Frames.Follow(ev)
	case event.Exiting, event.Leaving:
		p.Subject.KeepTitle()
	case event.NameMapping:
		p.intervals.nameMapping(ev)
	default:
		p.Frames.Follow(ev)
	}
	p.observe(ev)
}

// changeMaps takes in /proc/PID/maps. The features can add to the answer.
func (p *pipeline) changeMaps(ev *event.Event) {
	change := p.Frames.CompareMaps(ev.Text, ev.Cut)
	if change.UnloadsFile() {
		// Once the client runs on, the library's file may be written over.
		p.intervals.writeNewFrames()
	}
	p.Frames.ChangeMaps(change)
	p.observe(ev)
	p.Frames.AnswerMaps()
}
