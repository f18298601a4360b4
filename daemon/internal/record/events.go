package record

import (
	"slices"
	"strconv"

	"nativehook/internal/event"
	"nativehook/unwind"
)

// handle takes one event through the stages.
func (l *Loop) handle(ev *event.Event) {
	if ev.Kind != event.AllocatorStats { // even a silenced client sends those
		l.events++
	}
	stack, wanted := l.frames.Resolve(ev)
	if !wanted && ev.Kind.Allocates() {
		// The block is filtered out, but a realloc must still release its old one.
		// The heap counts nothing at address 0.
		ev.Addr = 0
	}
	if ev.Stack != event.NoStack {
		l.publishRules(l.frames.ReturnAddresses())
	}

	l.heap.Apply(ev, stack)

	if ev.Kind != event.Malloc && ev.Kind != event.Free {
		l.handleRare(ev)
	}
	l.endPartIfFull()
}

// handleRun takes many plain mallocs and frees at once. Their frames have ids already.
func (l *Loop) handleRun(run *event.Run) {
	l.events += uint64(len(run.Ops))
	l.heap.ExpectRun(run)
	l.shown.Code.Stacks.ResolveRun(run, l.heap.SiteOf)
	l.heap.ApplyRun(run)
	l.endPartIfFull()
}

// handleRare acts on the events that concern more than the counters.
func (l *Loop) handleRare(ev *event.Event) {
	switch ev.Kind {
	case event.Maps:
		l.changeMaps(ev.Text)
	case event.ModuleMap, event.Munmap:
		l.frames.FollowMapping(ev)
	case event.WantRule:
		l.answerClient(ev.Addr)
	case event.LearnedFrame:
		l.frames.Learn(uint32(ev.Size), ev.Addr)
	case event.ScriptStack:
		l.frames.DefineScriptStack(ev.Chain, ev.Text)
	case event.Remember:
		l.shown.Code.Stacks.Remember(ev.TID, ev.Addr)
	case event.ThreadStart:
		l.shown.Code.Stacks.ForgetThread(ev.TID)
		l.threads.translate(l.heap.Thread(ev.TID))
		l.noteClientMemory(ev)
	case event.Exiting:
		l.takeLastCensus("exit")
		l.readTitle() // it will be gone by the last interval
		l.leaks.exitRegisters = ev.Addr
	case event.AllocatorStats:
		l.saveAllocatorStatistics(ev.Text)
	case event.Mark:
		l.markForProgram(string(ev.Text))
	case event.NameMapping:
		if l.intervals.writesChanges {
			l.out.NameMapping(&l.shown, ev)
		}
	}
}

// changeMaps takes in the whole of /proc/PID/maps.
func (l *Loop) changeMaps(text []byte) {
	change := l.frames.CompareMaps(text)
	if change.UnloadsFile() && l.hasUnwrittenFrames() {
		// Once the client runs on, the library's file may be written over.
		// So the frames that have no name yet get theirs first.
		l.writeInterval(false)
	}
	l.frames.ChangeMaps(change)
	l.planDetours(text)
	l.noticeRuntime()
	if l.traits.Walker != nil {
		l.withdrawRules(l.frames.TakeRemapped()) // the client waits for this answer, even if nothing changed
	}
}

// publishRules gives a client that walks its own stacks the rules that it lacks.
func (l *Loop) publishRules(returnAddresses []uint64) {
	walker := l.traits.Walker
	if walker == nil {
		return
	}
	l.withdrawStaleRules()
	for _, address := range returnAddresses {
		if address == 0 || walker.HasRule(address) {
			continue
		}
		frame, rule := l.frames.Rule(address)
		l.withdrawStaleRules() // looking for the rule may have found new code
		walker.AddRule(address, frame, rule)
	}
}

func (l *Loop) withdrawStaleRules() {
	if remapped := l.frames.TakeRemapped(); len(remapped) > 0 {
		l.withdrawRules(remapped)
	}
}

func (l *Loop) withdrawRules(remapped []unwind.Mapping) {
	isStale := func(returnAddress uint64) bool {
		return slices.ContainsFunc(remapped, func(m unwind.Mapping) bool { return m.Start < returnAddress && returnAddress <= m.End })
	}
	l.traits.Walker.MapsHandled(isStale, l.frames.Space().CodeMask())
}

// saveAllocatorStatistics keeps the first report that dump_nmd brings.
func (l *Loop) saveAllocatorStatistics(text []byte) {
	config := l.options.Config.Hook
	if !config.DumpNmd || l.savedAllocator {
		return
	}
	l.savedAllocator = true
	name := strconv.Itoa(l.target.PID)
	if config.ProcessName != "" && config.ProcessName == string(l.target.Info.Name) {
		name = config.ProcessName
	}
	path, err := l.options.Files.SaveAllocatorStatistics(name, text)
	if err != nil {
		l.notef("the allocator's statistics are not saved: %v", err)
		return
	}
	l.notef("the allocator's statistics of process %d are in %s", l.target.PID, path)
}
