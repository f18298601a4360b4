package trace

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"nativehook/internal/pb"
	"nativehook/internal/profile"
	"nativehook/unwind"
)

// Field numbers, from extension.proto. A field refers only to those with lower numbers.
const (
	extensionRecording = 1
	extensionProcess   = 2
	extensionModule    = 3
	extensionName      = 4
	extensionFrames    = 5
	extensionNodes     = 6
	extensionSites     = 7
	extensionInterval  = 8
	extensionNote      = 9
	extensionFinished  = 10
	intervalThreads    = 8
	processCommand     = 4
)

var errUnequalLists = errors.New("parallel lists differ in length")

// ownReader reads the extension of our own traces.
type ownReader struct {
	*reader
	processes map[processKey]*ownProcess
}

// processKey finds a process again in the next rotated part.
type processKey struct {
	start uint64
	pid   int32
}

type ownProcess struct {
	*book
	part  uint32 // of the latest file that described it
	ended bool
}

// ownFile turns one file's numbers into the profile's. Entry 0 of each list is none.
type ownFile struct {
	*ownReader
	*file
	processes map[uint32]*ownProcess
	names     map[uint32]string
	modules   []uint32
	frames    []uint32
	nodes     []ownNode
	sites     []ownSite
	finished  bool

	// These messages keep their lists from one use to the next.
	spareNodes pb.Nodes
	spareSites pb.Sites
	spareRows  pb.SiteRows
}

type ownNode struct{ node, depth uint32 }

type ownSite struct{ process, account uint32 }

func newOwnReader(r *reader) *ownReader { return &ownReader{r, map[processKey]*ownProcess{}} }

func (r *ownReader) read(source *file) (*ownFile, error) {
	f := &ownFile{
		ownReader: r, file: source, processes: map[uint32]*ownProcess{}, names: map[uint32]string{},
		modules: make([]uint32, 1), frames: make([]uint32, 1), nodes: make([]ownNode, 1), sites: make([]ownSite, 1),
	}
	if err := source.eachBatch(r.advance, f.readBatch); err != nil {
		return nil, err
	}
	source.cut = !f.finished
	if r.windowed() {
		r.profile.Notef("%s", statisticsWindowNote)
	}
	return f, nil
}

const statisticsWindowNote = "the window is rounded to whole intervals, leaked bytes are each stack's net rise, " +
	"and the peak is the highest at the end of an interval; record with --events for an exact window"

// replay reads the events in the window, and takes from the extension what they do not say.
func (r *ownReader) replay(source *file, stock *stockReader) error {
	whole, err := newOwnReader(&reader{profile: profile.New()}).read(source)
	if err != nil {
		return err
	}
	r.advance(whole.done)
	r.end = max(r.end, whole.end)
	for _, note := range whole.profile.Notes {
		r.profile.Notef("%s", note)
	}
	err = stock.read(source, whole)
	source.cut = !whole.finished
	return err
}

func (f *ownFile) readBatch(batch []byte) error {
	const listed = batchEvents<<3 | byte(protowire.BytesType)
	const timed = dataSeconds<<3 | byte(protowire.VarintType)
	var extensions [][]byte
	outer := fields{rest: batch}
	for {
		// Stepping over events is most of the work, so those with a one-byte length get a loop of their own.
		rest := outer.rest
		for len(rest) > 2 && rest[0] == listed && rest[2] == timed && rest[1] < 0x80 && int(rest[1])+2 <= len(rest) {
			rest = rest[int(rest[1])+2:]
		}
		if outer.rest = rest; !outer.next() {
			break
		}
		switch message := outer.bytes; {
		case outer.number == batchExtension:
			extensions = append(extensions, message)
		case outer.number == batchEvents && len(message) > 0 && message[0] != timed: // definitions carry no time
			if name := subfield(message, dataSymbolName); name != nil {
				if err := decode(name, f.addName); err != nil {
					return err
				}
			}
		}
	}
	for _, extension := range extensions {
		for number := protowire.Number(extensionProcess); number <= extensionFinished; number++ {
			inner := fields{rest: extension}
			for inner.next() {
				if inner.number == number {
					if err := f.readField(&inner); err != nil {
						return err
					}
				}
			}
			if inner.err != nil {
				return inner.err
			}
		}
	}
	return outer.err
}

// decode unmarshals a message and hands it to use.
func decode[M any, P interface {
	*M
	proto.Message
}](data []byte, use func(P) error) error {
	return decodeInto(P(new(M)), data, use)
}

// decodeInto is decode for a message whose lists are empty but have room.
func decodeInto[P proto.Message](message P, data []byte, use func(P) error) error {
	if err := (proto.UnmarshalOptions{Merge: true, DiscardUnknown: true}).Unmarshal(data, message); err != nil {
		return err
	}
	return use(message)
}

func (f *ownFile) readField(field *fields) error {
	switch field.number {
	case extensionProcess:
		if countFields(field.bytes, processCommand) > maxListLength {
			return fmt.Errorf("a command has more than %d words", maxListLength)
		}
		return decode(field.bytes, f.addProcess)
	case extensionModule:
		return decode(field.bytes, func(m *pb.Module) error {
			f.modules = append(f.modules, f.profile.Module(profile.Module{Path: string(m.Path), BuildID: string(m.BuildId)}))
			return nil
		})
	case extensionName:
		return decode(field.bytes, f.addName) // a FunctionName is laid out as a NameMap
	case extensionFrames:
		return decode(field.bytes, f.addFrames)
	case extensionNodes:
		m := &f.spareNodes
		m.CallerDistance, m.Frame = m.CallerDistance[:0], m.Frame[:0]
		return decodeInto(m, field.bytes, f.addNodes)
	case extensionSites:
		m := &f.spareSites
		m.Process, m.Node, m.Type, m.End, m.Tag, m.Expanded = m.Process[:0], m.Node[:0], m.Type[:0], m.End[:0], m.Tag[:0], m.Expanded[:0]
		return decodeInto(m, field.bytes, f.addSites)
	case extensionInterval:
		if countFields(field.bytes, intervalThreads) > maxListLength {
			return fmt.Errorf("an interval has more than %d threads", maxListLength)
		}
		m := &f.spareRows
		m.SiteDistance, m.Allocations, m.AllocatedBytes = m.SiteDistance[:0], m.Allocations[:0], m.AllocatedBytes[:0]
		m.LiveAllocations, m.LiveBytes, m.Temporaries, m.PeakBytes = m.LiveAllocations[:0], m.LiveBytes[:0], m.Temporaries[:0], m.PeakBytes[:0]
		return decodeInto(&pb.Interval{Sites: m}, field.bytes, f.addInterval)
	case extensionNote:
		f.profile.Notef("%s", field.bytes)
	case extensionFinished:
		f.finished = field.value != 0
	}
	return nil
}

func (f *ownFile) addName(m *pb.NameMap) error {
	f.names[m.Id] = string(m.Name)
	return nil
}

func (f *ownFile) addProcess(m *pb.Process) error {
	key := processKey{f.recording.StartNs, m.Pid}
	process := f.ownReader.processes[key]
	switch {
	case f.processes[m.Id] != nil: // described again, as after a change of name
		process = f.processes[m.Id]
	case process != nil && !process.ended && process.part < f.recording.Part:
		process.continueInNextPart()
	default:
		b, err := f.newBook(&profile.Process{PID: m.Pid})
		if err != nil {
			return err
		}
		b.derived = f.windowed()
		process = &ownProcess{book: b}
	}
	process.part, f.ownReader.processes[key], f.processes[m.Id] = f.recording.Part, process, process
	process.Name, process.Arch, process.Client, process.Attached = string(m.Name), m.Arch, m.Client, m.Attached
	process.Health.DropsUncounted, process.Command = m.DropsUncounted, nil
	for _, word := range m.Command {
		process.Command = append(process.Command, string(word))
	}
	if m.SizeClasses {
		f.profile.Notef("%s", sizeClassNote)
	}
	return nil
}

const sizeClassNote = "heap sizes are rounded up to the allocator's size classes"

func (f *ownFile) addFrames(m *pb.Frames) error {
	if !equalLengths(len(m.Module), len(m.Address), len(m.Name), len(m.Kind)) {
		return fmt.Errorf("frames: %w", errUnequalLists)
	}
	for i, module := range m.Module {
		name, named := f.names[m.Name[i]]
		if uint64(module) >= uint64(len(f.modules)) || m.Name[i] != 0 && !named {
			return fmt.Errorf("frame %d uses module %d and name %d, which are not both defined", len(f.frames), module, m.Name[i])
		}
		frame := profile.Frame{Module: f.modules[module], Kind: profile.FrameKind(m.Kind[i]), Address: m.Address[i], Function: name}
		f.frames = append(f.frames, f.profile.Frame(frame))
	}
	return nil
}

func (f *ownFile) addNodes(m *pb.Nodes) error {
	if len(m.CallerDistance) != len(m.Frame) {
		return fmt.Errorf("nodes: %w", errUnequalLists)
	}
	if room := f.roomFor(len(m.Frame), len(f.nodes), cap(f.nodes)); room > 0 {
		f.nodes = profile.Reserve(f.nodes, room)
		f.profile.Reserve(room, 0)
	}
	for i, frame := range m.Frame {
		distance, caller := m.CallerDistance[i], ownNode{}
		if frame == 0 || uint64(frame) >= uint64(len(f.frames)) || uint64(distance) > uint64(len(f.nodes)) {
			return fmt.Errorf("node %d uses a frame or caller that is not defined", len(f.nodes))
		}
		if distance != 0 {
			caller = f.nodes[len(f.nodes)-int(distance)]
		}
		if caller.depth == maxDepth {
			return errTooDeep
		}
		f.nodes = append(f.nodes, ownNode{f.profile.Node(caller.node, f.frames[frame]), caller.depth + 1})
	}
	return nil
}

func (f *ownFile) addSites(m *pb.Sites) error {
	if !equalLengths(len(m.Process), len(m.Node), len(m.Type), len(m.End), len(m.Tag), len(m.Expanded)) {
		return fmt.Errorf("sites: %w", errUnequalLists)
	}
	room := f.roomFor(len(m.Node), len(f.sites), cap(f.sites))
	f.sites, f.live = profile.Reserve(f.sites, room), profile.Reserve(f.live, room)
	if f.profile.Reserve(0, room); len(f.books) == 1 {
		f.books[0].accounts = profile.Reserve(f.books[0].accounts, room)
	}
	for i, node := range m.Node {
		process := f.processes[m.Process[i]]
		if process == nil || uint64(node) >= uint64(len(f.nodes)) {
			return fmt.Errorf("site %d uses a process or node that is not defined", len(f.sites))
		}
		key := profile.SiteKey{Node: f.nodes[node].node, End: unwind.End(min(m.End[i], 255)), Expanded: m.Expanded[i]}
		key.Type, key.Tag = memoryType(uint64(m.Type[i]), string(m.Tag[i]))
		f.sites = append(f.sites, ownSite{process.index, process.open(key)})
	}
	return nil
}

// roomFor returns how much room to add to a large table that lacks it for the entries that
// are coming, judging by how much is left to read. Copying tables as they grow would
// otherwise take most of the time for a million stacks.
func (r *reader) roomFor(coming, length, capacity int) int {
	const large = 1 << 14
	const mostGrowth = 2 + 126*(bits.UintSize/64) // address space is scarce with 32 bits
	if length += coming; length <= capacity || length < large {
		return 0
	}
	growth := min(max(1.5*float64(r.total)/float64(r.done+1), 1.5), mostGrowth)
	return coming + int(float64(length)*(growth-1))
}

func equalLengths(lengths ...int) bool { return slices.Min(lengths) == slices.Max(lengths) }

// account returns the account of a site that belongs to the process.
func (f *ownFile) account(process *ownProcess, site uint64) (uint32, error) {
	if site == 0 || site >= uint64(len(f.sites)) || f.sites[site].process != process.index {
		return 0, fmt.Errorf("site %d is not one of process %d", site, process.PID)
	}
	return f.sites[site].account, nil
}

func (f *ownFile) addInterval(m *pb.Interval) error {
	process, rows := f.processes[m.Process], m.GetSites()
	if process == nil {
		return fmt.Errorf("an interval belongs to process %d, which is not defined", m.Process)
	}
	if !equalLengths(len(rows.GetSiteDistance()), len(rows.GetAllocations()), len(rows.GetAllocatedBytes()),
		len(rows.GetLiveAllocations()), len(rows.GetLiveBytes()), len(rows.GetTemporaries()), len(rows.GetPeakBytes())) {
		return fmt.Errorf("rows: %w", errUnequalLists)
	}
	process.begin(time.Duration(min(m.ElapsedNs, 1<<62)))
	for ledger, totals := range []*pb.Ledger{profile.Heap: m.Heap, profile.Mappings: m.Mappings, profile.Pools: m.Traced} {
		if totals != nil {
			process.setLedger(profile.Ledger(ledger), rowOf(totals), int64(totals.IntervalPeakBytes))
		}
	}
	site := uint64(0)
	for i, distance := range rows.GetSiteDistance() {
		site += uint64(distance)
		account, err := f.account(process, site)
		if err != nil {
			return err
		}
		process.setSite(account, row{
			int64(rows.Allocations[i]), int64(rows.AllocatedBytes[i]), int64(rows.LiveAllocations[i]),
			int64(rows.LiveBytes[i]), int64(rows.Temporaries[i]), int64(rows.PeakBytes[i]),
		})
	}
	for _, t := range m.Threads {
		process.setThread(t.Id, t.Tid, string(t.Name), rowOf(t))
	}
	process.setHistogram(m.SizeHistogram)
	if h := m.Health; h != nil {
		process.Health = profile.Health{
			LostEvents: h.LostEvents, DropsUncounted: process.Health.DropsUncounted, UnknownFrees: h.UnknownFrees,
			ReplacedBlocks: h.ReplacedBlocks, LapsedFrees: h.LapsedFrees, SlowStacks: h.SlowStacks,
			CheckedStacks: h.CheckedStacks, MismatchedStacks: h.MismatchedStacks,
		}
	}
	process.commit(int64(m.RssBytes))
	process.ended = m.Last
	if m.Reachability != nil && !f.windowed() {
		return f.addReachability(process, m.Reachability)
	}
	return nil
}

func (f *ownFile) addReachability(process *ownProcess, m *pb.Reachability) error {
	if !equalLengths(len(m.Site), len(m.LostBytes), len(m.IndirectlyLostBytes), len(m.ReachableBytes)) {
		return fmt.Errorf("reachability: %w", errUnequalLists)
	}
	process.LeakChecked, process.reachability = true, map[uint32]profile.Counters{}
	for i, site := range m.Site {
		account, err := f.account(process, uint64(site))
		if err != nil {
			return err
		}
		process.reachability[account] = profile.Counters{
			LostBytes: int64(m.LostBytes[i]), IndirectlyLostBytes: int64(m.IndirectlyLostBytes[i]), ReachableBytes: int64(m.ReachableBytes[i]),
		}
	}
	return nil
}

// rowOf reads a Ledger or a ThreadRow.
func rowOf(m interface {
	GetAllocations() uint64
	GetAllocatedBytes() uint64
	GetLiveAllocations() uint64
	GetLiveBytes() uint64
	GetTemporaries() uint64
	GetPeakBytes() uint64
},
) row {
	return row{
		int64(m.GetAllocations()), int64(m.GetAllocatedBytes()), int64(m.GetLiveAllocations()),
		int64(m.GetLiveBytes()), int64(m.GetTemporaries()), int64(m.GetPeakBytes()),
	}
}
