// Package profile is the model that every report is made from: stacks with their
// counters, for heap traces and for CPU samples alike.
//
// Modules, frames and nodes are numbered from 1, are unique, and are added only through
// the Profile's methods; 0 is none. A node's caller always has a lower number, so one pass
// in order carries a property from callers to callees.
package profile

import (
	"path"
	"slices"
	"time"

	"nativehook/internal/coverage"
	"nativehook/internal/mapped"
	"nativehook/unwind"
)

// Profile is one or more recorded processes.
type Profile struct {
	Processes []*Process
	Modules   []Module
	Frames    []Frame
	Nodes     []Node
	Sites     []Site
	Notes     []string // whatever a reader must know to trust the numbers
	// Unrecorded lists the processes whose memory the numbers leave out, wholly or in part.
	Unrecorded []Unrecorded
	// UnusedSuppressions matched no stack that leaks or grows.
	UnusedSuppressions []Suppression

	Sampled          bool          // it has CPU samples, and no memory
	Estimated        bool          // the counters were scaled up from sampled allocations
	Incomplete       bool          // a file was cut, or is still being written
	Running          bool          // the recording goes on, and this is its present state
	Compared         bool          // the counters are differences from a base
	From             time.Duration // the start of the time window
	FromMark, ToMark string        // the marks that bound the window, if any do
	Lacks            Lacks

	modules              map[Module]uint32
	frames               map[Frame]uint32
	links                []links                // for each node
	nodes                map[Node]uint32        // those that their caller's list has no room for
	sites                map[SiteKey]uint32     // those that are not their node's first
	merged               map[string]*mergedNote // by their text, less the process
	survivorsAreComplete bool
	symbols              symbols
	ownPeaks             []held // by site, as at its own process's peak; nil until ChargePeak changes any
}

// Lacks says why a recording cannot answer a question, and which option would; "" means that it can.
type Lacks struct {
	Temporaries, Threads string
	Pinned               string // only in a comparison; otherwise the censuses tell
	Survivors            bool   // they were too many to keep for every mark
	PeakBlocks           bool   // PeakAllocations is not known
}

// A Module is a mapped file, or the script of a frame.
type Module struct {
	Path    string
	BuildID string // raw bytes
}

// FrameKind says what a frame's address is.
type FrameKind uint8

// The kinds of frame, numbered as in the trace.
const (
	ReturnAddress FrameKind = iota
	ExactPC
	Script        // the module's path is "path:line:column", and there is no address
	WholeFunction // only in a comparison: which line of the function is meant cannot be told
)

// A Frame is a place in the code.
type Frame struct {
	Module   uint32
	Kind     FrameKind
	NoTable  bool   // its caller was found by the frame pointer
	Address  uint64 // the ELF address, or the pc where there is no module
	Function string // demangled; "" outside every symbol
}

// A Node is a stack: its innermost frame and the rest.
type Node struct{ Caller, Frame uint32 }

// Type is what a site counts. The kinds of memory are numbered as in the trace.
type Type uint8

// The types of site.
const (
	Malloc Type = iota
	Mmap
	File
	Traced
	Sample
)

func (t Type) String() string { return [...]string{"malloc", "mmap", "file", "traced", "sample"}[t] }

// A Ledger is a kind of memory with a peak of its own. Ledgers overlap, so they are never added up.
type Ledger uint8

// The ledgers. Samples count under Heap.
const (
	Heap Ledger = iota
	Mappings
	Pools
	Ledgers // how many there are
)

// Ledger returns the ledger that sites of this type count under.
func (t Type) Ledger() Ledger { return [...]Ledger{Heap, Mappings, Mappings, Pools, Heap}[t] }

// SiteKey is what makes two sites differ.
type SiteKey struct {
	Process    uint32 // an index into Processes
	Node       uint32
	Type       Type
	End        unwind.End
	EndUnknown bool // the recorder gave the frames and no reason why they end
	Expanded   bool // the outer frames were borrowed from an earlier stack
	Tag        string
}

// A Site is a stack with its counters.
type Site struct {
	SiteKey
	Counters
}

// A Process is one address space: an exec starts another under the same pid.
type Process struct {
	PID                    int32
	Name                   string
	Command                []string
	Title                  string // what it mostly showed in ps, if it rewrote its arguments
	Allocator              string // such as "jemalloc (linked in)"; "" if it is not known
	Arch, Client, Attached string
	Totals                 [Ledgers]Counters
	Threads                []Thread
	Histogram              []int64 // heap allocations by the bit length of their size
	Timeline               []Moment
	Marks                  []Mark
	Survivors              []Survivor    // at its last moment; nil if they are not known
	Recording              uint64        // processes that have the same count their times from one start
	Started                time.Duration // it held nothing that was recorded before this time
	Ended                  bool          // it, or its recording, ended at its last moment
	StandsFor              int           // how many ended processes were folded into this one, which then has no pid; 0 for a real one
	Ending                 Ending
	Health                 Health
	Coverage               coverage.Coverage
	LostTree               []LostNode    // after a leak check; a parent comes before its children
	Holders                *Holders      // after a leak check; otherwise nil
	LeakChecked            bool          // the counters split leaks by reachability
	GrowthSpan             time.Duration // what GrowthBytes was gained over; 0 if the timeline is too short to tell

	Residence

	cell time.Duration // moments within one cell of this width are merged
}

// StockDaemon is the Client of a process that OpenHarmony's own daemon recorded, which does not say why a stack ended.
const StockDaemon = "stock daemon"

// A Thread has the totals of the heap blocks that it allocated, or of its samples.
type Thread struct {
	TID  int32
	Name string
	Counters
}

// Health counts the events that were lost or did not fit.
type Health struct {
	LostEvents       uint64 `json:"lost_events"`
	DropsUncounted   bool   `json:"drops_uncounted"`
	UnknownFrees     uint64 `json:"unknown_frees"`
	ReplacedBlocks   uint64 `json:"replaced_blocks"`
	LapsedFrees      uint64 `json:"lapsed_frees"`
	SlowStacks       uint64 `json:"slow_stacks"`
	CheckedStacks    uint64 `json:"checked_stacks"`
	MismatchedStacks uint64 `json:"mismatched_stacks"`
}

// Add adds other's counts to h.
func (h *Health) Add(other Health) {
	h.LostEvents += other.LostEvents
	h.DropsUncounted = h.DropsUncounted || other.DropsUncounted
	h.UnknownFrees += other.UnknownFrees
	h.ReplacedBlocks += other.ReplacedBlocks
	h.LapsedFrees += other.LapsedFrees
	h.SlowStacks += other.SlowStacks
	h.CheckedStacks += other.CheckedStacks
	h.MismatchedStacks += other.MismatchedStacks
}

// New returns an empty Profile.
func New() *Profile {
	return &Profile{
		Modules: make([]Module, 1), Frames: make([]Frame, 1), Nodes: make([]Node, 1), links: make([]links, 1),
		modules: map[Module]uint32{{}: 0}, frames: map[Frame]uint32{}, nodes: map[Node]uint32{}, sites: map[SiteKey]uint32{},
		merged: map[string]*mergedNote{},
	}
}

func intern[T comparable](ids map[T]uint32, values *[]T, value T) uint32 {
	id, ok := ids[value]
	if !ok {
		id = uint32(len(*values))
		*values, ids[value] = append(*values, value), id
	}
	return id
}

// AddProcess returns the index of a new process.
func (p *Profile) AddProcess(process *Process) uint32 {
	p.Processes = append(p.Processes, process)
	return uint32(len(p.Processes) - 1)
}

// Module returns the number of a module, adding it if it is new.
func (p *Profile) Module(m Module) uint32 { return intern(p.modules, &p.Modules, m) }

// Frame returns the number of a frame, adding it if it is new.
func (p *Profile) Frame(f Frame) uint32 { return intern(p.frames, &p.Frames, f) }

// AddSample counts one CPU sample for a stack, whose Type it sets, and for its process.
func (p *Profile) AddSample(key SiteKey, period int64) {
	p.Sampled, key.Type = true, Sample
	sample := Counters{Samples: 1, Period: period}
	site := p.Site(key)
	p.Sites[site].Add(sample)
	p.Processes[key.Process].Totals[Heap].Add(sample)
}

// Totals sums a ledger over the processes, except that the peak is what they held at one time.
func (p *Profile) Totals(ledger Ledger) (sum Counters) {
	for _, process := range p.Processes {
		sum.Add(process.Totals[ledger])
	}
	if len(p.Processes) > 1 {
		sum.PeakBytes = p.Peak(ledger).Bytes
		sum.PeakAllocations = 0 // not known
	}
	return sum
}

// Health sums the health of the processes.
func (p *Profile) Health() (sum Health) {
	for _, process := range p.Processes {
		sum.Add(process.Health)
	}
	return sum
}

// Coverage lists the gaps of all the processes.
func (p *Profile) Coverage() (all coverage.Coverage) {
	for _, process := range p.Processes {
		for _, gap := range process.Coverage {
			all = all.With(gap.Kind, gap.Reason)
		}
	}
	return all
}

// LeakChecked reports whether any process's leaks are split by reachability.
func (p *Profile) LeakChecked() bool {
	return slices.ContainsFunc(p.Processes, func(process *Process) bool { return process.LeakChecked })
}

// Duration returns the time of the last moment.
func (p *Profile) Duration() (longest time.Duration) {
	for _, process := range p.Processes {
		if n := len(process.Timeline); n > 0 {
			longest = max(longest, process.Timeline[n-1].Time)
		}
	}
	return longest
}

// Name returns the last part of the module's path.
func (m Module) Name() string {
	if m.Path == "" {
		return "[unknown]"
	}
	return path.Base(m.Path)
}

// Inherit computes a value for every node from its caller's value and its own frame.
// Node 0 has the zero value.
func Inherit[T any](p *Profile, derive func(caller T, frame uint32) T) []T {
	values := mapped.Reserve[T](nil, len(p.Nodes))[:len(p.Nodes)]
	for id := 1; id < len(p.Nodes); id++ {
		values[id] = derive(values[p.Nodes[id].Caller], p.Nodes[id].Frame)
	}
	return values
}

// perFrame computes a value for every frame. Frame 0 has the zero value.
func perFrame[T any](p *Profile, derive func(frame uint32) T) []T {
	values := make([]T, len(p.Frames))
	for id := 1; id < len(p.Frames); id++ {
		values[id] = derive(uint32(id))
	}
	return values
}

// Copy returns a profile whose sites, processes and notes can be changed, though no stack may be added to it.
func (p *Profile) Copy() *Profile {
	c := *p
	c.Sites = slices.Clone(p.Sites)
	c.Notes = slices.Clone(p.Notes)
	c.Unrecorded = slices.Clone(p.Unrecorded)
	c.merged, c.Processes = map[string]*mergedNote{}, nil
	for _, process := range p.Processes {
		c.AddProcess(new(*process))
	}
	return &c
}
