// Package record is the loop of one address space. It drains the client's ring, and
// passes each event one way:
//
//	hook ─► frames ─► stats ─► writer
//
// The loop is the only part that talks to more than one stage. It runs on one goroutine,
// which owns the client, the frames and the heap; other goroutines read its Snapshot.
// Whatever goes wrong in it, even a panic, ends this one recording.
package record

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/output"
	"nativehook/hook"
	"nativehook/internal/allocators"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/frames"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/runtimes"
	"nativehook/stats"
	"nativehook/unwind"
	"nativehook/writer"
)

// Options are what the loops of one session have in common.
type Options struct {
	Config   *configs.Config // resolved
	Began    time.Time
	Files    *output.Files
	Binaries *frames.Binaries
	Warn     func(message string)
	// Allocators may be nil, if no client can hook functions by their addresses.
	Allocators *allocators.Finder
	Scripts    Scripts

	WideningIntervals, Expand, LeakCheck bool
}

// A Target is a client that has shaken hands, and what is known of its process.
type Target struct {
	access.Process
	Client   hook.Client
	Arch     *unwind.Arch
	Info     *pb.Process   // see Describe
	Counting stats.Options // what depends on the client
	Maps     []byte        // at the handshake, if the client does not send them
}

// Describe reads a process's name. Call it while the process waits for us, before it can exit or exec.
func Describe(pid int, client, attached string) *pb.Process {
	return &pb.Process{Pid: int32(pid), Name: []byte(procfs.Name(pid)), Command: procfs.Command(pid), Client: client, Attached: attached}
}

// longestWait is how soon a few events, or the end of a process, are noticed.
const longestWait = 100 * time.Millisecond

// A Loop records one address space. Only Stop, Wake, Snapshot, Preview and Mark may be called from other goroutines.
type Loop struct {
	options *Options
	target  Target
	began   time.Time

	// The stages.
	client hook.Client
	traits event.Traits
	frames *frames.Resolver
	heap   *stats.Heap
	out    *output.Output
	shown  writer.Process // what the output sees of the others

	intervals intervals
	threads   threadIDs
	sweep     threadSweep
	censuses  censuses
	leaks     leakCheck
	notes     notes
	live      live

	allocators  *allocators.Planner
	unhooked    []string // why some of them are not recorded
	runtime     runtimes.Runtime
	workingDirs map[string]bool // see noticeWorkingDir

	events         uint64
	shownTitle     string // see readTitle
	followedStop   bool
	savedAllocator bool  // the allocator's statistics are in their file
	fault          error // what has ended this recording early
	outputError    error

	stopping atomic.Bool
	mutex    sync.Mutex
	latest   Snapshot
}

// New sets up the stages. The Loop owns the target's client from now on, and must be closed.
func New(target Target, options *Options) *Loop {
	config := options.Config.Hook
	target.Counting.SampleInterval = uint64(config.SampleInterval)
	target.Counting.PageSize = uint64(os.Getpagesize())
	target.Info.Arch = target.Arch.Name
	target.Info.SizeClasses = target.Counting.SizeClasses
	target.Info.StartedNs = uint64(time.Since(options.Began))

	l := &Loop{options: options, target: target, began: time.Now(), client: target.Client, traits: target.Client.Traits()}
	l.heap = stats.NewHeap(target.Counting)
	l.frames = frames.NewResolver(frames.Options{
		PID:      target.PID,
		Arch:     target.Arch,
		Client:   l.traits,
		Process:  target.Process,
		Binaries: options.Binaries,
		Config:   config,
		Expand:   options.Expand,
		Note:     l.note,
		PerfMaps: l.perfMaps,
	})
	l.shown = writer.Process{Info: target.Info, Heap: l.heap, Code: l.frames.Table()}
	l.allocators = options.Allocators.NewPlanner()
	l.threads = newThreadIDs(target.PID)
	l.takeSnapshot(false)
	return l
}

// Run records until the process ends or Stop is called, and then sees the client off.
// Its error is the output's, which concerns the whole session. See also Fault.
func (l *Loop) Run(out *output.Output) error {
	l.connectTo(out)
	l.guard(func() {
		l.drainUntilEnd()
		l.finishLeakCheck()
	})
	l.listUnhooked()
	l.guard(l.adviseOnRuntime)
	l.guard(func() { l.writeInterval(true) })
	l.Dismiss()
	return l.outputError
}

// Fault returns what ended the recording before its time, or nil.
func (l *Loop) Fault() error { return l.fault }

func (l *Loop) drainUntilEnd() {
	if len(l.target.Maps) > 0 {
		l.changeMaps(l.target.Maps)
		l.target.Maps = nil
	}
	due := l.began.Add(l.intervalLength())
	for l.outputError == nil {
		isLastDrain := l.client.Ended()
		l.live.takeRequests()
		if err := l.drain(); err != nil {
			l.endEarly(err)
			return
		}
		if isLastDrain {
			return
		}
		l.live.answerRequests()
		l.followStop()
		if l.leakCheckIsDue() {
			return
		}
		l.takeCensusIfDue()
		l.checkLeaksEarlyIfAsked()
		if now := time.Now(); now.After(due) {
			l.writeInterval(false)
			due = now.Add(l.intervalLength())
		}
		l.client.Wait(min(time.Until(due), longestWait))
	}
}

func (l *Loop) drain() error {
	if l.intervals.writesChanges {
		defer l.lockOutput()()
	}
	defer l.takeSnapshot(false)
	l.findEndedThreads()
	if err := l.client.Drain(l.handle); err != nil {
		return err
	}
	l.forgetEndedThreads()
	l.measureDrift()
	if l.shown.Code.Stacks.Invalid > 0 {
		return errors.New("a stack has a frame that was never published")
	}
	return l.checkMemory()
}

// title names the process in a message.
func (l *Loop) title() string {
	return fmt.Sprintf("process %d (%s)", l.target.PID, l.target.Info.Name)
}

// Stop asks the loop to stop the client. Run returns when the rest has been read.
func (l *Loop) Stop() {
	l.stopping.Store(true)
	l.client.Wake()
}

// followStop takes the last census while the client still logs.
func (l *Loop) followStop() {
	if !l.stopping.Load() || l.followedStop {
		return
	}
	l.followedStop = true
	l.takeLastCensus("stop")
	if !l.checksLeaks() { // then the logging has to go on until the threads are stopped
		l.client.Stop()
	}
}

// Wake makes the loop look whether its process has ended.
func (l *Loop) Wake() { l.client.Wake() }

// Dismiss stops the client, and throws away what it logs until it has stopped.
func (l *Loop) Dismiss() {
	l.live.end()
	if l.traits.SendRunsTo != nil {
		l.traits.SendRunsTo(nil)
	}
	ended := l.client.Ended()
	l.client.Stop() // even one that has ended may wait for this, to exit
	for ; !ended; ended = l.client.Ended() {
		l.discard()
		l.client.Wait(shortestInterval)
	}
}

// discard makes room in the ring. A broken one, or a decoder that panics, has been reported already.
func (l *Loop) discard() {
	defer func() { _ = recover() }()
	_ = l.client.Drain(func(*event.Event) {})
}

// Close gives back the heap's tables and the ring.
func (l *Loop) Close() error {
	l.live.end()
	l.heap.Close()
	l.frames.Close()
	return l.client.Close()
}
