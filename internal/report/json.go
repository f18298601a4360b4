package report

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"

	"nativehook/internal/profile"
)

// The JSON is written piece by piece, with each frame encoded once: a million stacks
// would not fit in memory as one value. A failed write shows when out is flushed.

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

func (r *Report) withCounters(o object, c *profile.Counters) object {
	if r.Sampled {
		o = o.number("samples", c.Allocations).number("period", c.AllocatedBytes)
	}
	return o.number("allocations", c.Allocations).number("allocated_bytes", c.AllocatedBytes).
		number("leaked_allocations", c.LeakedAllocations).number("leaked_bytes", c.LeakedBytes).number("peak_bytes", c.PeakBytes).
		number("temporary_allocations", c.Temporaries).number("growth_bytes", c.GrowthBytes)
}

func withReachability(o object, c *profile.Counters) object {
	return o.value("reachability", object(nil).number("lost_bytes", c.LostBytes).
		number("indirectly_lost_bytes", c.IndirectlyLostBytes).number("reachable_bytes", c.ReachableBytes))
}

func (r *Report) withTotals(o object, totals [profile.Ledgers]profile.Counters, health profile.Health, leakChecked bool) object {
	heap := totals[profile.Heap]
	o = o.value("totals", r.withCounters(nil, &heap).number("lost_events", int64(health.LostEvents)))
	o = o.value("mapping_totals", r.withCounters(nil, &totals[profile.Mappings]))
	o = o.value("traced_totals", r.withCounters(nil, &totals[profile.Pools]))
	if leakChecked {
		o = withReachability(o, &heap)
	}
	return o
}

func (r *Report) writeJSON(out *bufio.Writer) error {
	_, unknown := r.unknownSymbols(r.usedFrames())
	head := r.withTotals(nil, r.totals, r.Health(), r.LeakChecked())
	if r.options.filtered() {
		head = head.value("selected_totals", r.withCounters(nil, new(r.total(r.sitesOf(r.memory), r.ledger()))))
	}
	head = withResidence(head, r.Largest())
	if r.Largest() != nil && !r.Compared {
		head = head.number("peak_pss", r.PeakPSS())
	}
	hasShares := r.LacksShares() == "" && r.options.Group != "thread"
	unavailable := map[string]string{}
	for _, m := range r.measures {
		if why := r.lacks(m); why != "" {
			unavailable[m.name] = why
		}
	}
	head = head.value("duration_seconds", r.Duration().Seconds()).value("estimated", r.Estimated).value("incomplete", r.Incomplete).
		value("compared", r.Compared).value("health", jsonHealth{r.Health(), r.cuts(), unknown}).
		value("unavailable", unavailable).value("notes", append([]string{}, r.Notes...)).
		value("unrecorded", append([]profile.Unrecorded{}, r.Unrecorded...)).value("timeline", jsonTimeline(r.timeline())).
		value("marks", r.jsonMarks())
	_, _ = out.Write(head)

	var threads, modules []object
	for _, process := range r.Processes {
		for _, t := range process.Threads {
			threads = append(threads, r.withCounters(object(nil).value("pid", process.PID).value("tid", t.TID).value("name", t.Name), &t.Counters))
		}
	}
	for _, m := range r.Modules[1:] {
		modules = append(modules, object(nil).value("path", m.Path).value("build_id", hex.EncodeToString([]byte(m.BuildID))))
	}
	itself := func(_, o object) object { return o }
	writeList(out, "processes", r.Processes, r.withProcess)
	writeList(out, "threads", threads, itself)
	writeList(out, "modules", modules, itself)
	if r.options.grouped() {
		writeList(out, "groups", r.topGroups(r.groups(r.sitesOf(r.memory)), r.options.Top), func(o object, g *group) object {
			o = o.value("name", g.name).value("short", g.shown())
			if g.members > 0 {
				o = o.number("processes", int64(g.members))
			}
			if hasShares {
				o = withShares(o, &g.Counters, r.ledger())
			}
			return r.withCounters(o, &g.Counters)
		})
	}
	frames := make([][]byte, len(r.Frames))
	writeList(out, "stacks", r.jsonSites(), func(o object, id uint32) object { return r.withStack(o, &r.Sites[id], frames) })
	_, err := out.WriteString("}\n")
	return err
}

// jsonSites ranks each ledger by itself and puts the heap first, so that --top N gives heap stacks.
func (r *Report) jsonSites() (sites []uint32) {
	for ledger := range profile.Ledgers {
		own := r.keep(r.exportedSites(), func(site *profile.Site) bool { return site.Type.Ledger() == ledger })
		sites = append(sites, r.topSites(own, r.by, r.options.Top)...)
	}
	if r.options.Top > 0 {
		sites = sites[:min(len(sites), r.options.Top)]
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

func (r *Report) withProcess(o object, p *profile.Process) object {
	o = o.value("pid", p.PID).value("name", p.Name).value("title", p.Title).value("command", append([]string{}, p.Command...)).
		value("arch", p.Arch).value("client", p.Client).value("attached", p.Attached).value("allocator", p.Allocator)
	o = r.withTotals(o, p.Totals, p.Health, p.LeakChecked)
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

func (r *Report) withStack(o object, site *profile.Site, frames [][]byte) object {
	process := r.Processes[site.Process]
	o = o.word("type", site.Type.String())
	o = r.withCounters(o.number("pid", int64(process.PID)), &site.Counters)
	if process.Client != profile.StockDaemon && !site.EndUnknown {
		o = o.word("end", site.End.String())
	}
	if site.Tag != "" {
		o = o.value("tag", site.Tag)
	}
	if !r.Lacks.PeakBlocks && !r.Sampled {
		o = o.number("peak_allocations", site.PeakAllocations)
	}
	if !r.Compared && site.GrowthWasFreed() {
		o = o.value("growth_freed", true)
	}
	if process.Resident != nil && process.Resident.Limited == "" {
		o = withShares(o, &site.Counters, site.Type.Ledger())
	}
	if site.Expanded {
		o = o.value("expanded", true)
	}
	if process.LeakChecked && site.Type == profile.Malloc {
		o = withReachability(o, &site.Counters)
	}
	o = append(o.key("frames"), '[')
	for node := site.Node; node != 0; node = r.Nodes[node].Caller {
		id := r.Nodes[node].Frame
		if frames[id] == nil {
			frames[id] = r.encodeFrame(id)
		}
		if node != site.Node {
			o = append(o, ',')
		}
		o = append(o, frames[id]...)
	}
	return append(o, ']')
}

// encodeFrame gives a frame and the calls inlined at it, with commas between.
func (r *Report) encodeFrame(id uint32) []byte {
	frame, lines := r.Frames[id], r.Lines(id)
	list := make([]jsonFrame, len(lines))
	for i, line := range lines {
		list[i] = jsonFrame{
			Function: line.Function, Short: line.Short, Module: r.Modules[frame.Module].Path, Address: frame.Address,
			Source: line.Source, Line: line.Line, Inlined: i < len(lines)-1, Script: frame.Kind == profile.Script,
			NoTable: frame.NoTable && i == len(lines)-1,
		}
	}
	list[len(list)-1].Twins = r.twinsOf(id)
	encoded := encode(list)
	return encoded[1 : len(encoded)-1]
}
