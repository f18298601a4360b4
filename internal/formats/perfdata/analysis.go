package perfdata

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"nativehook/elf"
	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/perfmap"
	"nativehook/internal/mapped"
	"nativehook/internal/profile"
	"nativehook/unwind"
)

const maxKallsymsSize = 256 << 20

// Options control Read.
type Options struct {
	Finder     *elf.Finder             // finds the mapped files, which it keeps open
	SymbolDirs []string                // the Finder's, for archives
	Kallsyms   string                  // a copy of the recording machine's /proc/kallsyms
	Event      string                  // a name or a number from 0; by default the first event with samples
	Overlap    int                     // how many frames have to match for a cut stack to be expanded; 0 is never
	MaxFrames  int                     // of a stack that is unwound here
	WithLines  bool                    // the caller will ask the Finder's files for source lines
	Progress   func(done, total int64) // may be nil
}

// Unwinding sums up the stacks that were unwound, here or by a recorder that stored its results.
type Unwinding struct {
	Stacks, Expanded, MissingJITInfo uint64
	Time                             time.Duration
}

// An analysis plays a recording back.
type analysis struct {
	perfMaps map[uint32]*perfmap.Map // by pid, each read when it is first needed

	*file
	opts     Options
	event    *event       // the one to report on
	layout   *event       // the one that took the current sample, which is another for a member of a group
	arch     *unwind.Arch // the kernel's; nil for one that we cannot unwind
	pacMask  uint64
	profile  *profile.Profile
	binaries *binaries
	expander *unwind.Expander

	buildIDs        map[string][]byte
	tables          map[string]*symbolTable
	stackTables     map[uint32]*stackTable
	kallsyms        *kallsyms
	ownKallsyms     <-chan *kallsyms // this machine's, until they are first needed
	kernelReference string           // the symbol that the kernel's map record names...
	kernelAddress   uint64           // ...and where it was

	kernel       *process
	processes    map[uint32]*process
	ended        []*process
	threadNames  map[uint32]string
	mappings     []*mapping
	liveMappings int
	layouts      uint32 // how many have been numbered

	counted   map[counterKey]uint64 // the chosen event's latest readings, in a group
	sample    sample
	stored    storedResult
	chain     []uint64
	links     []link
	unwound   []unwind.Frame
	fetched   byte // see fetchStack
	recent    [1 << recentBits]recentNode
	unwinding Unwinding

	lost, lostSamples, damaged, unknownEvents, missingStacks, asRecorded uint64
}

// A storedResult is simpleperf's account of how it unwound the sample with that time.
type storedResult struct {
	time    uint64
	used    time.Duration
	end     unwind.End
	pending bool
}

// Read returns the samples of one event of a recording. Whatever limits the
// result, such as a missing library, is in the profile's notes.
func Read(path string, opts Options) (p *profile.Profile, unwinding Unwinding, err error) {
	err = withFile(path, func(f *file) error {
		a := newAnalysis(f, opts)
		defer a.binaries.close()
		if opts.WithLines {
			a.binaries.prepareLines()
		}
		err := a.run(a.count)
		p, unwinding = a.profile, a.unwinding
		return err
	})
	return p, unwinding, err
}

func newAnalysis(f *file, opts Options) *analysis {
	a := &analysis{
		file: f, opts: opts, arch: f.kernelArch(), pacMask: f.pacMask(), profile: profile.New(), buildIDs: f.buildIDs(),
		expander: unwind.NewExpander(opts.Overlap, opts.MaxFrames), processes: map[uint32]*process{}, threadNames: map[uint32]string{0: "swapper"},
	}
	a.profile.Sampled, a.counted = true, map[counterKey]uint64{}
	a.binaries = newBinaries(f, opts.Finder, elf.Options{SymbolDirs: opts.SymbolDirs, Warn: func(message string) { a.profile.Notef("%s", message) }})
	a.kernel = &process{space: unwind.NewSpace(unwind.AMD64, func(unwind.Mapping) *elf.File { return nil })}
	var err error
	a.tables, err = f.symbolTables()
	if err != nil {
		a.profile.Notef("%v", err)
	}
	for path, table := range a.tables {
		if len(table.buildID) > 0 {
			a.buildIDs[path] = table.buildID
		}
	}
	a.stackTables, err = importStackTables(f.features[featureStackTables])
	if err != nil {
		a.profile.Notef("%v", err)
	}
	return a
}

// run hands each sample of the chosen event to visit, with its stack in the profile.
func (a *analysis) run(visit func(*process, *sample, profile.SiteKey)) error {
	if a.opts.Kallsyms != "" {
		text, err := mapped.ReadFile(a.opts.Kallsyms, maxKallsymsSize)
		if err != nil {
			return err
		}
		a.kallsyms = parseKallsyms(text)
		if len(a.kallsyms.functions) == 0 {
			return fmt.Errorf("%s has no kernel function with an address; copy /proc/kallsyms as root", a.opts.Kallsyms)
		}
	}
	if a.kallsyms == nil && a.recorder == linuxPerf && a.binaries.sameKernel && !a.events[0].userOnly {
		a.ownKallsyms = readOwnKallsyms()
	}
	records, err := a.inOrder()
	if err != nil {
		return err
	}
	if err := a.chooseEvent(); err != nil {
		return err
	}
	unreleased := 0
	for i, rec := range records {
		if rec.kind != recordSample {
			if err := a.apply(rec); err != nil {
				return fmt.Errorf("at offset %d: %w", rec.offset, err)
			}
		} else if p, key := a.stackOf(rec); p != nil {
			visit(p, &a.sample, key)
		}
		unreleased += len(rec.body)
		if unreleased > releaseEvery {
			a.release()
			unreleased = 0
		}
		if i%1024 == 0 && a.opts.Progress != nil {
			a.opts.Progress(int64(i), int64(len(records)))
		}
	}
	a.addNotes()
	return nil
}

func (a *analysis) chooseEvent() error {
	a.nameEvents()
	var all, others []string
	for i, e := range a.events {
		wanted := a.opts.Event
		base, _, _ := strings.Cut(e.name, ":") // without modifiers such as :u
		description := fmt.Sprintf("%s (%d samples)", e.name, e.samples)
		all = append(all, description)
		if a.event == nil && (wanted == "" && e.samples > 0 || wanted != "" && slices.Contains([]string{e.name, base, strconv.Itoa(i)}, wanted)) {
			a.event = e
		} else if e.samples > 0 {
			others = append(others, description)
		}
	}
	if a.event == nil && a.opts.Event != "" {
		return fmt.Errorf("it has no event %q, only %s", a.opts.Event, strings.Join(all, ", "))
	}
	a.event = cmp.Or(a.event, a.events[0])
	if len(others) > 0 {
		a.profile.Notef("these are the samples of %s; --event chooses another: %s", a.event.name, strings.Join(others, ", "))
	}
	return nil
}

// apply takes in a record that is no sample.
func (a *analysis) apply(rec record) (err error) {
	r := &fields.Reader{Rest: rec.body}
	switch rec.kind {
	case recordMmap, recordMmap2:
		err = a.onMmap(rec, r)
	case recordComm:
		a.onComm(rec, r)
	case recordFork:
		err = a.onFork(rec, r)
	case recordExit:
		a.onExit(r)
	case recordLost:
		r.U64() // event id
		a.lost += r.U64()
	case recordLostSamples:
		a.lostSamples += r.U64()
	case recordBuildID:
		addBuildID(a.buildIDs, rec)
	case recordKernelSymbols:
		if text := r.Bytes(uint64(r.U32())); a.opts.Kallsyms == "" {
			a.kallsyms = parseKallsyms(text)
		}
	case recordUnwindingResult:
		a.stored = storedResult{r.U64(), time.Duration(r.U64()), unwind.End(min(r.U64(), 255)), !r.Failed}
	}
	if r.Failed {
		a.damaged++
	}
	return err
}

// stackOf reads a sample into a.sample and adds its stack to the profile. The
// process is nil for a sample that does not count.
func (a *analysis) stackOf(rec record) (p *process, key profile.SiteKey) {
	s := &a.sample
	e := a.eventOf(rec)
	a.layout = e
	switch {
	case e == nil:
		a.unknownEvents++
		return nil, key
	case e != a.event && !e.readsGroup():
		return nil, key
	case !s.parse(rec.body, e, a.recorder):
		a.damaged++
		return nil, key
	case e.readsGroup() && !a.takeGroupPeriod(s):
		return nil, key
	}
	p = a.process(s.pid)
	var found bool
	a.chain, found = chainOf(a.chain[:0], s, a.stackTables)
	if !found {
		a.missingStacks++
	}
	inKernel := rec.misc&miscMode != modeUser && (rec.misc&miscMode != 0 || s.ip>>63 != 0)
	raw := s.abi != 0 && e.sampleType&sampleUserStack != 0
	// A recorder that has unwound a sample may leave its registers in.
	raw = raw && (len(s.stack) > 0 || !slices.Contains(a.chain, userMarker))
	a.links = a.links[:0]
	key.Expanded = a.followChain(a.chain, inKernel, raw, p)
	switch {
	case raw:
		key.End, key.Expanded = a.unwind(p)
	case a.stored.pending && a.stored.time == s.time:
		key.End, a.stored.pending = a.stored.end, false
		a.unwinding.Stacks++
		a.unwinding.Time += a.stored.used
	case len(a.links) > 0:
		a.asRecorded++
		key.EndUnknown = true
	}
	// perf's chains start at the sampled pc, or where the processor was by the time of the interrupt.
	if own := a.link(s.ip, true, inKernel, p); len(a.links) == 0 || a.recorder != linuxPerf && a.links[0].pc != own.pc || inKernel && !a.links[0].inKernel {
		a.links = slices.Insert(a.links, 0, own)
	}
	for _, l := range slices.Backward(a.links) {
		key.Node = a.node(key.Node, l)
	}
	return p, key
}

// unwind appends the links of the sample's registers and stack.
func (a *analysis) unwind(p *process) (end unwind.End, expanded bool) {
	s, arch := &a.sample, a.arch
	if s.abi == abi32 && arch == unwind.ARM64 {
		arch = unwind.ARM
	}
	a.unwinding.Stacks++
	if arch == nil || (s.abi == abi64) != (arch.WordSize == 8) {
		return unwind.BadArch, false
	}
	var regs [33]uint64
	if !s.dwarfRegisters(regs[:], a.layout.registerMask, a.arch, arch) {
		return unwind.InvalidParameter, false
	}
	a.setArch(p, arch)
	a.fetchStack()
	frames, result := p.space.Unwind(regs[:], s.stack, unwind.Options{MaxFrames: a.opts.MaxFrames, Timed: true}, a.unwound)
	frames, reason, guessed := a.expander.Expand(s.tid, frames, result.End)
	for _, frame := range frames {
		a.links = append(a.links, link{frameKey{pc: frame.PC, exact: frame.Exact, noTable: frame.NoTable}, p})
	}
	a.unwound = frames
	a.unwinding.Time += result.Time
	if guessed > 0 {
		a.unwinding.Expanded++
	}
	if result.MissingJITInfo {
		a.unwinding.MissingJITInfo++
	}
	return reason, guessed > 0
}

// fetchStack reads as much of the sample's stack as the previous one used. It is in no cache,
// and these reads, unlike the unwinder's, do not wait for one another.
func (a *analysis) fetchStack() {
	const cacheLine = 64
	if len(a.unwound) == 0 {
		return
	}
	used := a.unwound[len(a.unwound)-1].SP - a.unwound[0].SP
	stack := a.sample.stack[:min(used, uint64(len(a.sample.stack)))]
	var sum byte
	for i := 0; i < len(stack); i += cacheLine {
		sum += stack[i]
	}
	a.fetched = sum // or the compiler would remove the loop
}

func (a *analysis) addNotes() {
	p := a.profile
	if len(p.Processes) == 0 {
		p.AddProcess(&profile.Process{Client: a.recorder.String()})
	}
	// Newer perf repeats the losses of its ring buffers as lost samples.
	p.Processes[0].Health.LostEvents = max(a.lost, a.lostSamples)
	p.Incomplete = a.cut
	for _, note := range []struct {
		count uint64
		text  string
	}{
		{a.damaged, "damaged records that were left out"},
		{a.unknownEvents, "samples of an event that the file does not describe, which were left out"},
		{a.missingStacks, "samples whose stack id is in no unique stack table (feature 197), so that only their pc is known"},
		{a.asRecorded, "call chains that were taken as recorded, with no word on why they end"},
		{a.unwinding.MissingJITInfo, "stacks that end in generated or unmapped code, for which JIT debug information is missing"},
	} {
		if note.count > 0 {
			p.Notef("%s: %d", note.text, note.count)
		}
	}
}
