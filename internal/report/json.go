package report

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"

	"nativehook/internal/coverage"
	"nativehook/internal/profile"
)

// A jsonWriter writes piece by piece, with each frame encoded once: a million stacks
// would not fit in memory as one value. A failed write shows when out is flushed.
type jsonWriter struct{ *Report }

type jsonFrame struct {
	Function string   `json:"function"`
	Short    string   `json:"short"`
	Module   string   `json:"module"`
	Address  uint64   `json:"address"`
	Source   string   `json:"source"`
	Line     int      `json:"line"`
	Inlined  bool     `json:"inlined,omitempty"`
	Script   bool     `json:"script,omitempty"`
	NoTable  bool     `json:"caller_by_frame_pointer,omitempty"`
	Twins    []string `json:"folded_with,omitempty"`
}

type jsonMoment struct {
	Seconds      float64 `json:"seconds"`
	HeapBytes    int64   `json:"heap_bytes"`
	HeapHighest  int64   `json:"highest_heap_bytes"`
	MappingBytes int64   `json:"mapping_bytes"`
	TracedBytes  int64   `json:"traced_bytes"`
	RSSBytes     int64   `json:"rss_bytes"`
}

type jsonMark struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

func (r *Report) jsonMarks() []jsonMark {
	marks := []jsonMark{}
	for _, mark := range r.Marks() {
		marks = append(marks, jsonMark{mark.Name, mark.Time.Seconds()})
	}
	return marks
}

type jsonHealth struct {
	profile.Health
	CutStacks      []*cut `json:"cut_stacks"`
	UnknownSymbols int64  `json:"unknown_symbols"`
}

// object is a JSON object that is being built, less its closing brace.
type object []byte

func (o object) key(name string) object {
	separator := byte(',')
	if len(o) == 0 {
		separator = '{'
	}
	return append(append(append(o, separator, '"'), name...), '"', ':')
}

func (o object) number(name string, n int64) object { return strconv.AppendInt(o.key(name), n, 10) }

// word adds a string of our own that needs no escape.
func (o object) word(name, text string) object {
	return append(append(append(o.key(name), '"'), text...), '"')
}

func (o object) value(name string, v any) object { return append(o.key(name), encode(v)...) }

// MarshalJSON lets one object be a value of another.
func (o object) MarshalJSON() ([]byte, error) { return append(o, '}'), nil }

func encode(v any) []byte {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(err) // only our own plain types are encoded
	}
	return encoded
}

func (j jsonWriter) withCounters(o object, c *profile.Counters) object {
	if j.Sampled {
		o = o.number("samples", c.Samples).number("period", c.Period)
	}
	return o.number("allocations", c.Allocations).number("allocated_bytes", c.AllocatedBytes).
		number("leaked_allocations", c.LeakedAllocations).number("leaked_bytes", c.LeakedBytes).number("peak_bytes", c.PeakBytes).
		number("temporary_allocations", c.Temporaries).number("growth_bytes", c.GrowthBytes)
}

func withReachability(o object, c *profile.Counters) object {
	return o.value("reachability", object(nil).number("lost_bytes", c.LostBytes).
		number("indirectly_lost_bytes", c.IndirectlyLostBytes).number("reachable_bytes", c.ReachableBytes).
		number("unchecked_bytes", c.UncheckedBytes).number("lost_blocks", c.LostBlocks).
		number("indirectly_lost_blocks", c.IndirectlyLostBlocks).number("reachable_blocks", c.ReachableBlocks))
}

func (j jsonWriter) withTotals(o object, totals [profile.Ledgers]profile.Counters, health profile.Health, leakChecked bool) object {
	heap := totals[profile.Heap]
	o = o.value("totals", j.withCounters(nil, &heap).number("lost_events", int64(health.LostEvents)))
	o = o.value("mapping_totals", j.withCounters(nil, &totals[profile.Mappings]))
	o = o.value("traced_totals", j.withCounters(nil, &totals[profile.Pools]))
	if leakChecked {
		o = withReachability(o, &heap)
	}
	return o
}

func (j jsonWriter) writeTo(out *bufio.Writer) error {
	_, unknown := j.health.unknownSymbols(j.health.usedFrames())
	head := j.withTotals(nil, j.totals, j.Health(), j.LeakChecked())
	if j.options.filtered() {
		head = head.value("selected_totals", j.withCounters(nil, new(j.total(j.sitesOf(j.memory), j.ledger()))))
	}
	if largest := j.Largest(); largest != nil {
		ofAll := *largest
		ofAll.HighestRSS = j.HighestRSS()
		head = withResidence(head, &ofAll)
	}
	if j.Largest() != nil && !j.Compared {
		head = head.number("peak_pss", j.PeakPSS())
	}
	hasShares := j.LacksShares() == "" && j.options.Group != "thread" && j.options.Group != "type"
	unavailable := map[string]string{}
	for _, m := range j.measures {
		if why := j.lacks(m); why != "" {
			unavailable[m.name] = why
		}
	}
	var groups []*group
	if j.options.grouped() {
		groups = j.grouper.topGroups(j.grouper.groups(j.sitesOf(j.memory)), j.options.Top)
		j.noteWhatWasShown()
	}
	head = head.value("duration_seconds", j.Duration().Seconds()).value("estimated", j.Estimated).value("incomplete", j.Incomplete).
		value("compared", j.Compared).value("health", jsonHealth{j.Health(), j.health.cuts(), unknown}).
		value("unavailable", unavailable).value("notes", append([]string{}, j.Notes...)).
		value("unrecorded", append([]profile.Unrecorded{}, j.Unrecorded...)).value("timeline", jsonTimeline(j.timeline())).
		value("marks", j.jsonMarks())
	_, _ = out.Write(head)

	var threads, modules []object
	for _, process := range j.Processes {
		for _, t := range process.Threads {
			threads = append(threads, j.withCounters(object(nil).value("pid", process.PID).value("tid", t.TID).value("name", t.Name), &t.Counters))
		}
	}
	for _, m := range j.Modules[1:] {
		modules = append(modules, object(nil).value("path", m.Path).value("build_id", hex.EncodeToString([]byte(m.BuildID))))
	}
	itself := func(_, o object) object { return o }
	writeList(out, "processes", j.Processes, j.withProcess)
	writeList(out, "threads", threads, itself)
	writeList(out, "modules", modules, itself)
	if j.options.grouped() {
		writeList(out, "groups", groups, func(o object, g *group) object {
			o = o.value("name", g.name).value("short", g.shown())
			if g.members > 0 {
				o = o.number("processes", int64(g.members))
			}
			if hasShares {
				o = withShares(o, &g.Counters, j.ledger())
			}
			return j.withCounters(o, &g.Counters)
		})
	}
	frames := make([][]byte, len(j.Frames))
	if j.HasHolders() {
		j.writeHolders(out, frames)
	}
	writeList(out, "stacks", j.jsonSites(), func(o object, id uint32) object { return j.withStack(o, &j.Sites[id], frames) })
	_, err := out.WriteString("}\n")
	return err
}

// jsonSites ranks each ledger by itself and puts the heap first, so that --top N gives heap stacks.
func (j jsonWriter) jsonSites() (sites []uint32) {
	for ledger := range profile.Ledgers {
		own := j.keep(j.exportedSites(), func(site *profile.Site) bool { return site.Type.Ledger() == ledger })
		sites = append(sites, j.topSites(own, j.by, j.options.Top)...)
	}
	if j.options.Top > 0 {
		sites = sites[:min(len(sites), j.options.Top)]
	}
	return sites
}

func writeList[T any](out *bufio.Writer, name string, items []T, build func(object, T) object) {
	fmt.Fprintf(out, ",\n%q:[", name)
	var o object
	for i, item := range items {
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_ = out.WriteByte('\n')
		o = append(build(o[:0], item), '}')
		_, _ = out.Write(o)
	}
	_ = out.WriteByte(']')
}

func (j jsonWriter) withProcess(o object, p *profile.Process) object {
	o = o.value("pid", p.PID).value("name", p.Name).value("title", p.Title).value("command", append([]string{}, p.Command...)).
		value("arch", p.Arch).value("client", p.Client).value("attached", p.Attached).value("allocator", p.Allocator)
	if p.Ending.How != "" && p.Ended {
		o = o.value("ended", p.Ending)
	}
	o = o.value("coverage", append(coverage.Coverage{}, p.Coverage...))
	if p.StandsFor > 0 {
		o = o.number("stands_for", int64(p.StandsFor))
	}
	o = j.withTotals(o, p.Totals, p.Health, p.LeakChecked || p.Totals[profile.Heap].UncheckedBytes != 0)
	o = withResidence(o, p)
	return o.value("health", p.Health).value("size_histogram", append([]int64{}, p.Histogram...)).value("timeline", jsonTimeline(p.Timeline))
}

func jsonTimeline(moments []profile.Moment) []jsonMoment {
	timeline := make([]jsonMoment, len(moments))
	for i, m := range moments {
		timeline[i] = jsonMoment{m.Time.Seconds(), m.Live[profile.Heap], m.Highest[profile.Heap], m.Live[profile.Mappings], m.Live[profile.Pools], m.RSS}
	}
	return timeline
}

func (j jsonWriter) withStack(o object, site *profile.Site, frames [][]byte) object {
	process := j.Processes[site.Process]
	o = o.word("type", site.Type.String())
	o = j.withCounters(o.number("pid", int64(process.PID)), &site.Counters)
	if process.Client != profile.StockDaemon && !site.EndUnknown {
		o = o.word("end", site.End.String())
	}
	if site.Tag != "" {
		o = o.value("tag", site.Tag)
	}
	if !j.Lacks.PeakBlocks && !j.Sampled {
		o = o.number("peak_allocations", site.PeakAllocations)
	}
	if !j.Compared && site.GrowthWasFreed() {
		o = o.value("growth_freed", true)
	}
	if process.Resident != nil && process.Resident.Limited == "" {
		o = withShares(o, &site.Counters, site.Type.Ledger())
	}
	if site.Expanded {
		o = o.value("expanded", true)
	}
	if (process.LeakChecked || site.UncheckedBytes != 0) && site.Type == profile.Malloc {
		o = withReachability(o, &site.Counters)
	}
	return j.withFrames(o, site.Node, frames)
}

func (j jsonWriter) withFrames(o object, innermost uint32, frames [][]byte) object {
	o = append(o.key("frames"), '[')
	for node := innermost; node != 0; node = j.Nodes[node].Caller {
		id := j.Nodes[node].Frame
		if frames[id] == nil {
			frames[id] = j.encodeFrame(id)
		}
		if node != innermost {
			o = append(o, ',')
		}
		o = append(o, frames[id]...)
	}
	return append(o, ']')
}

// encodeFrame gives a frame and the calls inlined at it, with commas between.
func (j jsonWriter) encodeFrame(id uint32) []byte {
	frame, lines := j.Frames[id], j.Lines(id)
	list := make([]jsonFrame, len(lines))
	for i, line := range lines {
		list[i] = jsonFrame{
			Function: line.Function, Short: line.Short, Module: j.Modules[frame.Module].Path, Address: frame.Address,
			Source: line.Source, Line: line.Line, Inlined: i < len(lines)-1, Script: frame.Kind == profile.Script,
			NoTable: frame.NoTable && i == len(lines)-1,
		}
	}
	list[len(list)-1].Twins = j.blame.twinsOf(id)
	encoded := encode(list)
	return encoded[1 : len(encoded)-1]
}

func censusJSON(c *profile.Census) object {
	o := object(nil).number("total_bytes", c.Total)
	for class, bytes := range c.Bytes {
		o = o.number(classes[class].key, bytes)
	}
	o = o.number("pss", c.PSS).number("swap", c.Swap).value("seconds", c.Time.Seconds()).value("occasion", c.Occasion).
		number("live_heap_bytes", c.LiveHeap).number("lazy_free_bytes", c.LazyFree).number("huge_tlb_bytes", c.HugeTLB).number("drift_bytes", c.Drift)
	if c.Limited != "" {
		o = o.value("limited", c.Limited)
	}
	return o
}

// withResidence takes a process that may be nil.
func withResidence(o object, process *profile.Process) object {
	if process == nil {
		return o
	}
	if process.Resident != nil {
		o = o.value("resident", censusJSON(process.Resident)).value("resident_at_peak", censusJSON(process.ResidentAtPeak))
		longest, length := process.Longest()
		o = o.value("resident_longest", censusJSON(longest).value("stood_seconds", length.Seconds()))
	}
	if process.Resident != nil || process.HighestRSS != 0 {
		o = o.number("highest_rss_bytes", process.HighestRSS)
	}
	return o
}

func withShares(o object, c *profile.Counters, ledger profile.Ledger) object {
	if ledger != profile.Pools {
		o = o.number("resident_bytes", c.ResidentBytes)
	}
	if ledger == profile.Heap {
		o = o.number("pinned_bytes", c.PinnedBytes)
	}
	return o
}
