package daemon

import (
	"errors"
	"fmt"
	"os"
	"time"

	"nativehook/hook"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/stats"
	"nativehook/unwind"
	"nativehook/writer"
)

// A target is a client that has shaken hands, and what is known of its process.
type target struct {
	client   hook.Client
	pid      int
	user     identity
	arch     *unwind.Arch
	info     *pb.Process // see describe
	heap     stats.Options
	admitted bool   // see Session.admit
	maps     []byte // at the handshake, if the client does not send them
	injected string // our copy of the client library that an attach has loaded
}

// describe reads a process's name. Call it while the process waits for us, before it can exit or exec.
func describe(pid int, client, attached string) *pb.Process {
	return &pb.Process{Pid: int32(pid), Name: []byte(procfs.Name(pid)), Command: procfs.Command(pid), Client: client, Attached: attached}
}

const (
	shortestInterval = 10 * time.Millisecond
	longestInterval  = 5 * time.Minute
	// A shorter interval would hold too few samples to say anything, and cost more than they do.
	shortestSampledInterval = 50 * time.Millisecond
	// eventsInterval bounds what a killed daemon takes with it when every event is written.
	eventsInterval = time.Second
	// longestWait is how soon a few events, or the end of a process, are noticed.
	longestWait = 100 * time.Millisecond
)

// A process is the preprocess loop of one address space.
type process struct {
	target
	session *Session
	native  *hook.Native // the client, if it is our own
	tally   *tally
	out     *output
	writes  bool // every change goes to the output

	counts *stats.Heap
	view   writer.Process
	code   *code
	stacks stackResolver
	health pb.Health
	events uint64
	notes  []string
	reach  map[stats.SiteID]writer.Reach
	// exitRegisters is where a thread that waits to exit has saved its registers, or 0.
	exitRegisters uint64
	outerTIDs     map[uint32]uint32 // in another pid namespace, our number for each of its own

	began         time.Time
	writtenFrames int   // how many frames there were at the last interval
	holdsOutput   bool  // inside a drain that writes
	dumped        bool  // the allocator's statistics are saved
	fault         error // the client's
	failure       error // the output's
}

func newProcess(s *Session, t target) *process {
	t.heap.SampleInterval, t.heap.PageSize = uint64(s.config.SampleInterval), uint64(os.Getpagesize())
	t.info.Arch, t.info.SizeClasses = t.arch.Name, t.heap.SizeClasses
	p := &process{target: t, session: s, counts: stats.NewHeap(t.heap), began: time.Now()}
	p.tally = &tally{Summary: Summary{PID: t.pid, Name: string(t.info.Name), Estimated: t.heap.SampleInterval > 1}}
	p.native, _ = t.client.(*hook.Native)
	p.view = writer.Process{Info: t.info, Heap: p.counts}
	if p.native != nil && inOtherPIDNamespace(t.pid) {
		p.outerTIDs = map[uint32]uint32{}
	}
	p.code = newCode(p)
	p.stacks = newStackResolver(p)
	return p
}

func (p *process) close() {
	p.counts.Close()
	if err := p.client.Close(); err != nil {
		p.session.warnf("process %d: %v", p.pid, err)
	}
}

// dismiss ends a client in the proper order, without recording it.
func (p *process) dismiss() {
	p.discard()
	p.close()
}

func (p *process) discard() {
	if p.native != nil {
		p.native.HandleRun = nil
	}
	if p.native == nil && p.client.Ended() {
		return // its process may be in another recording by now
	}
	for p.client.Stop(); !p.client.Ended(); p.client.Wait(shortestInterval) {
		_ = p.client.Drain(func(*event.Event) {}) // a broken ring has been reported already
	}
}

// record runs the loop. Its error is the output's: a client's fault ends only this process.
func (p *process) record(isFirst bool) (err error) {
	if owner := p.session.options.owner; owner != nil && !owner.mayActFor(p.user) {
		p.discard()
		return fmt.Errorf("process %d has become user %d's since it was chosen", p.pid, p.user.uid)
	}
	if p.out = p.session.first; !isFirst {
		if p.out, err = p.session.outputFor(p); err != nil {
			p.discard()
			return err
		}
	}
	if p.out != p.session.first {
		defer func() { err = errors.Join(err, p.out.Close()) }()
	}
	if p.native != nil && p.out.trace != nil { // it waits for our first answer, so a program then comes before what it starts
		p.out.Lock()
		p.out.trace.Introduce(&p.view)
		p.out.Unlock()
	}
	if p.writes = p.out.WantsChanges(); p.writes {
		p.counts.Observe = func(c *stats.Change) { p.out.Change(&p.view, c) }
		if trace := p.out.trace; trace != nil && trace.TakesOps() {
			p.counts.ObserveOps = func(thread *stats.Thread, ops []event.Op) { trace.Ops(&p.view, thread, ops) }
		}
	}
	if p.native != nil && !p.stacks.narrows {
		p.native.HandleRun = p.handleRun
	}
	if len(p.maps) > 0 {
		p.code.replaceMaps(p.maps)
		p.maps = nil
	}
	for due := p.began.Add(p.interval()); p.failure == nil; {
		ended := p.client.Ended()
		if p.fault = p.drain(); errors.Is(p.fault, hook.ErrWrongDialect) {
			break
		} else if p.fault != nil {
			p.notef("process %d (%s) broke the protocol, so its recording ends early: %v", p.pid, p.info.Name, p.fault)
			p.health.LostEvents++
			break
		}
		if ended || p.leakCheckIsDue() {
			break
		}
		if now := time.Now(); now.After(due) {
			p.writeInterval(false)
			due = now.Add(p.interval())
		}
		p.client.Wait(min(time.Until(due), longestWait))
	}
	p.finishLeakCheck()
	p.writeInterval(true)
	p.discard()
	return p.failure
}

func (p *process) interval() time.Duration {
	widening := max(time.Since(p.began)/8, shortestInterval)
	if p.heap.SampleInterval > 1 {
		widening = max(widening, shortestSampledInterval)
	}
	switch {
	case p.writes:
		return min(widening, eventsInterval)
	case p.session.options.WideningIntervals:
		return min(widening, longestInterval)
	}
	return time.Duration(p.session.config.StatisticsInterval) * time.Second
}

func (p *process) drain() error {
	if p.writes {
		p.out.Lock()
		p.holdsOutput = true
		defer func() {
			p.holdsOutput = false
			p.out.Unlock()
		}()
	}
	defer p.updateTally(false)
	err := p.client.Drain(p.handle)
	if err == nil && p.counts.Stacks.Invalid > 0 {
		err = errors.New("a stack has a frame that was never published")
	}
	return err
}

func (p *process) handle(ev *event.Event) {
	p.events++
	var stack stats.StackID
	if ev.Stack != event.NoStack {
		if stack = p.stacks.resolve(ev); stack == unwanted {
			if stack = 0; ev.Kind == event.Malloc || ev.Kind == event.Mmap || ev.Kind == event.MmapFile || ev.Kind == event.TracedAlloc {
				ev.Addr = 0 // counts nothing, but still completes a realloc
			}
		}
	}
	p.counts.Apply(ev, stack)
	p.view.SPs = nil
	if ev.Kind > event.Free {
		p.handleRare(ev)
	}
	p.endFullPart()
}

func (p *process) handleRun(run *event.Run) {
	p.events += uint64(len(run.Ops))
	p.counts.ApplyRun(run)
	p.endFullPart()
}

// endFullPart gives a file that has reached its size the interval that closes it.
func (p *process) endFullPart() {
	if p.writes && p.out.Full() {
		p.writeInterval(false)
	}
}

// handleRare acts on the events that concern more than the counters.
func (p *process) handleRare(ev *event.Event) {
	switch ev.Kind {
	case event.NameMapping:
		if p.writes {
			p.out.NameMapping(&p.view, ev)
		}
	case event.Maps:
		p.code.replaceMaps(ev.Text)
	case event.WantRule:
		p.code.publishRule(ev.Addr)
	case event.LearnedFrame:
		p.counts.Stacks.Alias(uint32(ev.Size), p.code.learnedFrameID(ev.Addr))
	case event.ThreadStart:
		p.translateThread(ev.TID)
	case event.Exiting:
		p.exitRegisters = ev.Addr
	default:
		if p.native == nil {
			p.handleStock(ev)
		}
	}
}

// maxNotes keeps a client from filling the trace and the terminal with warnings.
const maxNotes = 50

// notef warns both now and in the trace.
func (p *process) notef(format string, args ...any) {
	if len(p.notes) < maxNotes {
		p.notes = append(p.notes, fmt.Sprintf(format, args...))
		p.session.warnf("%s", p.notes[len(p.notes)-1])
	}
}

func (p *process) updateTally(ended bool) {
	p.tally.Lock()
	defer p.tally.Unlock()
	p.tally.Heap, _ = p.counts.Totals(stats.Malloc)
	p.tally.Events, p.tally.Lost, p.tally.Ended = p.events, p.client.Lost()+p.health.LostEvents, ended
}

func (p *process) writeInterval(last bool) {
	s, counted := p.session, p.counts.Health
	status := writer.Status{
		Time: writer.Now(s.options.Config.ClockID()), Elapsed: int64(time.Since(s.began)), Last: last,
		Health: &pb.Health{
			LostEvents: p.client.Lost() + p.health.LostEvents, SlowStacks: p.health.SlowStacks,
			CheckedStacks: p.health.CheckedStacks, MismatchedStacks: p.health.MismatchedStacks,
			ReplacedBlocks: counted.ReplacedBlocks, LapsedFrees: counted.LapsedFrees, UnknownFrees: counted.UnknownFrees,
		},
	}
	if s.config.SampleInterval > 1 || s.config.FilterSize > 0 || s.config.TargetSoName != "" || p.injected != "" {
		status.Health.UnknownFrees = 0 // they are of blocks that were left out on purpose, or came before us
	}
	if last {
		status.Reachability = p.reach
	} else {
		status.RSS = procfs.Resident(p.pid) // at the end, the pid may be another program's
	}
	if !p.holdsOutput {
		p.out.Lock()
		defer p.out.Unlock()
	}
	for i, note := range p.notes {
		if note != "" {
			p.out.Note(note)
			p.notes[i] = ""
		}
	}
	if err := p.out.Interval(&p.view, status); err != nil {
		p.failure = err
	}
	p.counts.EndInterval(status.Time)
	p.writtenFrames = len(p.view.Frames)
	p.updateTally(last)
}
