package trace

import (
	"math/bits"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/coverage"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/profile"
	"nativehook/stats"
)

// stockReader reads the messages that the stock daemon writes.
type stockReader struct {
	*reader
	streams []*stream
}

// A stream is the files of one recording: those that were given with equal configs.
type stream struct {
	config      *pb.NativeHookConfig
	own         bool         // one of our files, which is a stream by itself
	definitions *definitions // of its latest file
	processes   map[int32]*stockProcess
	start       int64 // of its first event
	started     bool
	delayed     eventQueue
}

type stockProcess struct {
	*book
	*replay                        // for events
	totals  map[statisticsKey]*sum // for statistics
	opened  int64                  // when the current interval's first row was written
	pending bool                   // that interval is not committed
}

type statisticsKey struct {
	stack uint32
	kind  pb.RecordStatisticsEvent_MemoryType
}

type sum struct {
	account uint32
	time    int64 // of its latest row
}

type stockFile struct {
	*reader
	*file
	*definitions
	stream    *stream
	whole     *ownFile // for one of our own files: what its extension says
	buildIDs  map[string]string
	resolvers map[int32]*stackResolver
	unknown   int64 // records of kinds that we do not know

	latest         *stockProcess
	latestResolver *stackResolver
}

func newStockReader(r *reader) *stockReader { return &stockReader{reader: r} }

func (r *stockReader) read(source *file, whole *ownFile) error {
	f := &stockFile{reader: r.reader, file: source, whole: whole, buildIDs: map[string]string{}, resolvers: map[int32]*stackResolver{}}
	i := slices.IndexFunc(r.streams, func(s *stream) bool { return !s.own && whole == nil && proto.Equal(s.config, source.config) })
	if i < 0 {
		i = len(r.streams)
		r.streams = append(r.streams, &stream{config: source.config, processes: map[int32]*stockProcess{}})
	}
	f.stream = r.streams[i]
	if whole != nil {
		f.stream.own = true
		f.stream.start = int64(source.recording.StartNs)
		f.stream.started = true
		for _, module := range whole.profile.Modules {
			f.buildIDs[module.Path] = module.BuildID
		}
	}
	f.definitions = newDefinitions(source.config, f.stream.definitions)
	f.stream.definitions = f.definitions
	for _, visit := range []func(datum) error{f.define, f.readDatum} {
		if err := source.eachBatch(r.advance, func(batch []byte) error { return eachDatum(batch, whole != nil, visit) }); err != nil {
			return err
		}
	}
	if f.windowed() && !f.statistics {
		f.profile.Notef("only blocks allocated in the window count, and those not freed by its end are shown as leaked")
	}
	if whole == nil {
		f.describeMode()
	}
	return nil
}

// define takes in a message of the first pass.
func (f *stockFile) define(d datum) error {
	isDefinition := d.kind >= field.NativeHookDataFilePath && d.kind <= field.NativeHookDataStackMap
	if isDefinition {
		const expansion = 8 // a number of one byte in a list takes eight in memory
		if err := f.allowance.spend(1, recordCost+expansion*len(d.body)); err != nil {
			return err
		}
	}
	return f.add(d)
}

func (f *stockFile) describeMode() {
	p := f.profile
	if f.unknown > 0 {
		p.Notef("%s has %d records of kinds that came after OpenHarmony 6.1; they are not counted", f.path, f.unknown)
	}
	switch {
	case f.statistics:
		p.Notef("%s", sizeClassNote)
		p.Notef("stock statistics show only the end of each interval, so the true peak may be higher")
		p.Lacks.Temporaries = "stock statistics do not count temporaries; record with nativehook, or with statistics_interval = 0"
		p.Lacks.Threads = "stock statistics do not name threads; record with nativehook, or with statistics_interval = 0"
		if f.windowed() {
			p.Notef("%s", statisticsWindowNote)
		}
	case f.config.GetMallocFreeMatchingInterval() > 0:
		p.Notef("from 5.0.0, malloc_free_matching_interval drops blocks that were freed soon, so allocations and the peak may be too low")
		p.Lacks.Temporaries = "matching drops temporary blocks; record with malloc_free_matching_interval = 0"
	case f.config != nil && !f.config.RecordAccurately:
		p.Notef("up to 5.0.3 the stock daemon drops some short-lived blocks unless record_accurately is set; leaks are not affected")
	}
}

func (f *stockFile) readDatum(d datum) error {
	switch isEvent := int(d.kind) < len(layouts) && layouts[d.kind].kind != 0; {
	case d.kind == field.NativeHookDataStatisticsEvent:
		return decode(d.body, func(m *pb.RecordStatisticsEvent) error { return f.addStatistics(d.time, m) })
	case isEvent && f.statistics:
		f.profile.Notef("%s holds both statistics and events; only the statistics are read", f.path)
	case isEvent:
		return f.addEvent(d)
	case d.kind == field.NativeHookDataTagEvent:
		return decode(d.body, f.stream.delayed.tag)
	case d.kind > field.NativeHookDataStatisticsEvent && d.kind != dataMergedLibraries:
		f.unknown++
	}
	return nil
}

func (f *stockFile) process(pid int32) (*stockProcess, *stackResolver, error) {
	if f.latest != nil && f.latest.PID == pid {
		return f.latest, f.latestResolver, nil
	}
	process, resolver := f.stream.processes[pid], f.resolvers[pid]
	if process == nil {
		described := &profile.Process{PID: pid, Client: profile.StockDaemon, Recording: uint64(f.stream.start), Health: profile.Health{DropsUncounted: !f.config.GetBlocked()}}
		described.Coverage = coverage.OfProcess(f.config, &pb.Process{DropsUncounted: described.Health.DropsUncounted})
		described.Ending.How = "unknown"
		if !f.perPID {
			described.Name = f.config.GetProcessName()
		}
		b, err := f.newBook(described)
		if err != nil {
			return nil, nil, err
		}
		process = &stockProcess{book: b}
		f.stream.processes[pid] = process
	}
	if resolver == nil {
		resolver = f.newStackResolver(pid)
		f.resolvers[pid] = resolver
	}
	f.latest, f.latestResolver = process, resolver
	return process, resolver, nil
}

func (f *stockFile) addStatistics(now int64, m *pb.RecordStatisticsEvent) error {
	if s := f.stream; !s.started {
		s.start = now - int64(f.config.GetStatisticsInterval())*1e9
		s.started = true
	}
	process, resolver, err := f.process(int32(m.Pid))
	if err != nil || process.replay != nil {
		return err
	}
	if process.totals == nil {
		process.totals = map[statisticsKey]*sum{}
		process.derived, process.isClipped = true, true
	}
	key := statisticsKey{m.CallstackId, m.Type}
	total := process.totals[key]
	// Each row of an interval has a time of its own, and intervals are whole seconds.
	if !process.pending || now-process.opened > 5e8 || total != nil && total.time >= process.opened && now > total.time {
		process.finishInterval()
		process.begin(time.Duration(max(0, now-f.stream.start)))
		process.opened, process.pending = now, true
	}
	if total == nil {
		if err := f.allowance.spend(1, siteCost); err != nil {
			return err
		}
		site := profile.SiteKey{Node: resolver.stack(m.CallstackId)}
		site.Type, site.Tag = memoryType(uint64(uint32(m.Type)), string(m.TagName))
		total = &sum{account: process.open(site)}
		process.totals[key] = total
	}
	total.time = now

	// An id stands for one size class, so the mean is the size that was sampled.
	weight := 1.0
	if m.ApplyCount > 0 && (m.Type == pb.RecordStatisticsEvent_MALLOC || m.Type == pb.RecordStatisticsEvent_MMAP) {
		weight = stats.SampleWeight(m.ApplySize/m.ApplyCount, uint64(f.config.GetSampleInterval()))
	}
	scale := func(n uint64) int64 { return int64(n) + int64(float64(n)*(weight-1)+0.5) }
	process.setSite(total.account, row{
		allocations: scale(m.ApplyCount), allocatedBytes: scale(m.ApplySize),
		liveAllocations: scale(m.ApplyCount - min(m.ApplyCount, m.ReleaseCount)), liveBytes: scale(m.ApplySize - min(m.ApplySize, m.ReleaseSize)),
	})
	return nil
}

func (p *stockProcess) finishInterval() {
	if p.pending {
		p.commit(0)
		p.pending = false
	}
}

func (p *stockProcess) fillHistogramFromAccounts() {
	for _, a := range p.accounts {
		if a.ledger == profile.Heap && a.allocations > 0 {
			length := bits.Len64(uint64(a.allocatedBytes / a.allocations))
			p.Histogram = append(p.Histogram, make([]int64, max(0, length+1-len(p.Histogram)))...)
			p.Histogram[length] += a.allocations
		}
	}
}

func (r *stockReader) finish() {
	var processes []*stockProcess
	for _, s := range r.streams {
		s.delayed.drain()
		for _, process := range s.processes {
			processes = append(processes, process)
		}
	}
	slices.SortFunc(processes, func(a, b *stockProcess) int { return int(a.index) - int(b.index) }) // so that sites get the same numbers every time
	for _, process := range processes {
		if process.replay != nil {
			process.finishReplay()
		} else {
			process.finishInterval()
			process.fillHistogramFromAccounts()
		}
	}
}

func (r *stockReader) close() {
	for _, s := range r.streams {
		for _, process := range s.processes {
			if process.replay != nil {
				process.heap.Close()
			}
		}
	}
}
