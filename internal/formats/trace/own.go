package trace

import (
	"fmt"
	"maps"
	"math/bits"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/coverage"
	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/mapped"
	"nativehook/internal/profile"
	"nativehook/unwind"
)

// ownReader reads the extension of our own traces.
type ownReader struct {
	*reader
	processes  map[processID]*ownProcess
	series     map[series]seriesRead
	elsewhere  []elsewhere
	reaped     map[processID]*pb.Reaped
	inOwnFiles map[processKey]int // how many processes of a pid came in files other than their recording's first
}

// processID finds a process again in the next rotated part, or in a second reading.
type processID struct {
	recording uint64
	pid       int32
	started   time.Duration
}

// processKey stands for all the programs that one pid has run.
type processKey struct {
	start uint64
	pid   int32
}

type ownProcess struct {
	*book
	part          uint32 // of the latest file that described it
	title         usualTitle
	highestBefore int64 // the highest resident size before the window
	previewing
}

// ownFile turns one file's numbers into the profile's. Entry 0 of each list is none.
type ownFile struct {
	*ownReader
	*file
	idTables
	processes map[uint32]*ownProcess
	names     map[uint32]string
	modules   []uint32
	definer   *book // whose sites the batch defines
	finished  bool
	announces bool // it names processes that are in other files
	columns   columns
	unfolded  int           // how many processes have ended since foldEnded
	departed  uint32        // how many processes ended in it, or are listed as unrecorded
	latest    time.Duration // of its intervals so far
}

func newOwnReader(r *reader) *ownReader {
	return &ownReader{reader: r, processes: map[processID]*ownProcess{}, series: map[series]seriesRead{}, inOwnFiles: map[processKey]int{}, reaped: map[processID]*pb.Reaped{}}
}

func (r *ownReader) open(source *file) *ownFile {
	return &ownFile{
		ownReader: r, file: source, processes: map[uint32]*ownProcess{}, names: map[uint32]string{},
		modules: make([]uint32, 1),
	}
}

func (f *ownFile) readToEnd() error {
	if err := f.eachBatch(f.advance, f.readBatch); err != nil {
		return err
	}
	return f.readLastPreviews()
}

func (r *ownReader) read(source *file) (*ownFile, error) {
	f := r.open(source)
	if err := f.readToEnd(); err != nil {
		return nil, err
	}
	source.cut = !f.finished || source.unsealed
	f.countProcesses()
	if r.windowed() && !r.byMarks() {
		r.profile.Notef("%s", statisticsWindowNote)
	}
	return f, nil
}

const statisticsWindowNote = "the window is rounded to whole intervals, leaked bytes are each stack's net rise, " +
	"and the peak is the highest at the end of an interval; set marks, or record with --events, for an exact window"

// replay reads the events in the window, and takes from the extension what they do not say.
func (r *ownReader) replay(source *file, stock *stockReader) error {
	whole, err := newOwnReader(&reader{profile: profile.New(), allowance: r.allowance}).read(source)
	if err != nil {
		return err
	}
	r.profile.Unrecorded = append(r.profile.Unrecorded, whole.profile.Unrecorded...)
	r.elsewhere = append(r.elsewhere, whole.elsewhere...)
	maps.Copy(r.reaped, whole.reaped)
	for key, count := range whole.inOwnFiles {
		r.inOwnFiles[key] += count
	}
	r.advance(whole.done)
	r.end = max(r.end, whole.end)
	for _, note := range whole.profile.Notes {
		r.profile.Notef("%s", note)
	}
	err = stock.read(source, whole)
	source.cut = !whole.finished || source.unsealed
	return err
}

func (f *ownFile) readBatch(batch []byte) error {
	const listed = field.BatchNativeHookDataEvents<<3 | byte(protowire.BytesType)
	const timed = field.NativeHookDataTvSec<<3 | byte(protowire.VarintType)
	var extensions [][]byte
	outer := fields.Message{Rest: batch}
	for {
		// Stepping over events is most of the work, so those with a one-byte length get a loop of their own.
		rest := outer.Rest
		for len(rest) > 2 && rest[0] == listed && rest[2] == timed && rest[1] < 0x80 && int(rest[1])+2 <= len(rest) {
			rest = rest[int(rest[1])+2:]
		}
		outer.Rest = rest
		if !outer.Next() {
			break
		}
		switch message := outer.Bytes; {
		case outer.Number == field.BatchNativeHookDataExtension:
			extensions = append(extensions, message)
		case outer.Number == field.BatchNativeHookDataEvents && len(message) > 0 && message[0] != timed: // definitions carry no time
			if name := fields.Nested(message, field.NativeHookDataSymbolName); name != nil {
				if err := decode(name, f.addName); err != nil {
					return err
				}
			}
		}
	}
	// A field of the extension refers only to those with lower numbers, so they are read in that order.
	for _, extension := range extensions {
		for number := protowire.Number(field.ExtensionProcesses); number <= field.ExtensionUnrecorded; number++ {
			inner := fields.Message{Rest: extension}
			for inner.Next() {
				if inner.Number == number {
					if err := f.readField(&inner); err != nil {
						return err
					}
				}
			}
			if inner.Err != nil {
				return inner.Err
			}
		}
		if err := f.amendFrames(extension); err != nil {
			return err
		}
	}
	if f.followed {
		f.endBatch(f.definer)
	}
	f.definer = nil
	f.foldEnded()
	return outer.Err
}

func (f *ownFile) readField(m *fields.Message) error {
	switch m.Number {
	case field.ExtensionProcesses, field.ExtensionModules, field.ExtensionNotes, field.ExtensionUnrecorded:
		if err := f.allowance.spend(1, recordCost+len(m.Bytes)); err != nil {
			return err
		}
	}
	switch m.Number {
	case field.ExtensionProcesses:
		return decodeWithCommand(m.Bytes, field.ProcessCommand, f.allowance, f.addProcess)
	case field.ExtensionModules:
		return decode(m.Bytes, f.addModule)
	case field.ExtensionNames:
		return decode(m.Bytes, f.addName) // a FunctionName is laid out as a NameMap
	case field.ExtensionFrames:
		return f.addFrames(m.Bytes)
	case field.ExtensionNodes:
		return f.addNodes(m.Bytes)
	case field.ExtensionSites:
		return f.addSites(m.Bytes)
	case field.ExtensionIntervals:
		if err := f.readPreviewsBefore(m.Bytes); err != nil {
			return err
		}
		return f.readInterval(m.Bytes)
	case field.ExtensionNotes:
		f.addNote(m.Bytes)
	case field.ExtensionFinished:
		f.finished = m.Value != 0
	case field.ExtensionUnrecorded:
		return decodeWithCommand(m.Bytes, field.UnrecordedCommand, f.allowance, f.addUnrecorded)
	}
	return nil
}

// decodeWithCommand is decode for a message with a list of words, which it counts first.
func decodeWithCommand[M any, P message[M]](data []byte, command protowire.Number, a *allowance, use func(P) error) error {
	const wordCost = 16
	words := fields.Count(data, command)
	if words > maxListLength {
		return fmt.Errorf("a command has more than %d words", maxListLength)
	}
	if err := a.spend(words, wordCost); err != nil {
		return err
	}
	return decode(data, use)
}

func (f *ownFile) addModule(m *pb.Module) error {
	f.modules = append(f.modules, f.profile.Module(profile.Module{Path: string(m.Path), BuildID: string(m.BuildId)}))
	return nil
}

func (f *ownFile) addName(m *pb.NameMap) error {
	f.names[m.Id] = string(m.Name)
	return f.allowance.spend(1, recordCost+len(m.Name))
}

func (f *ownFile) addProcess(m *pb.Process) error {
	key := processID{f.recording.StartNs, m.Pid, time.Duration(m.StartedNs)}
	process := f.ownReader.processes[key]
	switch {
	case f.processes[m.Id] != nil: // described again, as after a change of name
		process = f.processes[m.Id]
	case process != nil && !process.Ended && process.part < f.recording.Part:
		process.continueInNextPart()
	default:
		b, err := f.newBook(&profile.Process{PID: m.Pid, Recording: f.recording.StartNs, Started: f.startOf(m)})
		if err != nil {
			return err
		}
		b.isClipped = f.windowed()
		b.derived = b.isClipped && (b.window.from > 0 || !f.byMarks()) // up to a mark, the trace's own totals hold
		b.Coverage = coverage.OfProcess(f.config, m)                   // unless an interval gives it
		b.Ending.How = "unknown"
		process = &ownProcess{book: b}
	}
	if f.processes[m.Id] == nil {
		process.startedNs = m.StartedNs
		f.givePreviews(process)
	}
	process.part = f.recording.Part
	f.ownReader.processes[key] = process
	f.processes[m.Id] = process
	process.Name = string(m.Name)
	process.Arch = m.Arch
	process.Client = m.Client
	process.Attached = m.Attached
	process.Health.DropsUncounted = m.DropsUncounted
	process.Command = nil
	for _, word := range m.Command {
		process.Command = append(process.Command, string(word))
	}
	if m.Attached == pb.Inspected {
		f.profile.Lacks.Threads = "an inspection cannot tell which thread made a block"
		f.profile.Lacks.Temporaries = "an inspection sees only the blocks that are live"
	}
	if m.SizeClasses {
		f.profile.Notef("%s", sizeClassNote)
	}
	return nil
}

// startOf returns a time before which a process had nothing recorded.
func (f *ownFile) startOf(m *pb.Process) time.Duration {
	switch {
	case m.StartedNs != 0:
		return time.Duration(min(m.StartedNs, longestTime))
	case m.Client == pb.NativeClient:
		// Our own client waits until its process has a place in the file, so the intervals before that place are older.
		return f.latest
	}
	return 0
}

// longestTime keeps times, and their differences, inside a Duration.
const longestTime = 1 << 62

const sizeClassNote = "heap sizes are rounded up to the allocator's size classes"

func (f *ownFile) addFrames(message []byte) error {
	const modules, addresses, names, kinds = field.FramesModule, field.FramesAddress, field.FramesName, field.FramesKind
	c, err := f.columns.read(message, modules, addresses, names, kinds)
	if err != nil {
		return fmt.Errorf("frames: %w", err)
	}
	if err := f.allowance.spend(len(c[modules]), frameCost); err != nil {
		return err
	}
	for i, module := range c[modules] {
		name, named := f.names[uint32(c[names][i])]
		if module >= uint64(len(f.modules)) || c[names][i] != 0 && !named {
			return fmt.Errorf("frame %d uses a module or name that is not defined", f.frames.nextID())
		}
		frame := profile.Frame{Module: f.modules[module], Kind: profile.FrameKind(c[kinds][i]), Address: c[addresses][i], Function: name}
		f.frames.add(f.profile.Frame(frame))
	}
	return nil
}

func (f *ownFile) addNodes(message []byte) error {
	const callerDistances, frames = field.NodesCallerDistance, field.NodesFrame
	c, err := f.columns.read(message, callerDistances, frames)
	if err != nil {
		return fmt.Errorf("nodes: %w", err)
	}
	if err := f.allowance.spend(len(c[frames]), nodeCost); err != nil {
		return err
	}
	if room := f.roomFor(len(c[frames]), len(f.nodes.latest), cap(f.nodes.latest), nodeCost); room > 0 {
		f.nodes.latest = mapped.Reserve(f.nodes.latest, room)
		f.profile.Reserve(room, 0)
	}
	outside := new(ownNode)
	for i, frameID := range c[frames] {
		frame, caller := f.frames.find(frameID), outside
		if distance := c[callerDistances][i]; distance != 0 {
			caller = f.nodes.find(f.nodes.nextID() - distance)
		}
		if frame == nil || caller == nil {
			return fmt.Errorf("node %d uses a frame or caller that is not defined", f.nodes.nextID())
		}
		if caller.depth == maxDepth {
			return errTooDeep
		}
		f.nodes.add(ownNode{f.profile.Node(caller.node, *frame), caller.depth + 1})
	}
	return nil
}

func (f *ownFile) addSites(message []byte) error {
	const processes, nodes, types = field.SitesProcess, field.SitesNode, field.SitesType
	const ends, tags, expanded = field.SitesEnd, field.SitesTag, field.SitesExpanded
	c, err := f.columns.read(message, processes, nodes, types, ends, expanded)
	if err != nil {
		return fmt.Errorf("sites: %w", err)
	}
	if err := f.allowance.spend(len(c[nodes]), siteCost); err != nil {
		return err
	}
	room := f.roomFor(len(c[nodes]), len(f.sites.latest), cap(f.sites.latest), siteCost)
	f.sites.latest = mapped.Reserve(f.sites.latest, room)
	f.live = mapped.Reserve(f.live, room)
	f.profile.Reserve(0, room)
	if len(f.books) == 1 {
		f.books[0].accounts = mapped.Reserve(f.books[0].accounts, room)
	}
	var process *ownProcess
	tag := fields.Message{Rest: message}
	noStack := new(ownNode)
	for i, nodeID := range c[nodes] {
		if i == 0 || c[processes][i] != c[processes][i-1] {
			process = f.processes[uint32(c[processes][i])]
		}
		node := noStack
		if nodeID != 0 {
			node = f.nodes.find(nodeID)
		}
		if process == nil || node == nil || !tag.Seek(tags) {
			return fmt.Errorf("site %d has no tag, or uses a process or node that is not defined", f.sites.nextID())
		}
		if err := f.allowance.spend(1, int(node.depth)+len(tag.Bytes)); err != nil {
			return err
		}
		key := profile.SiteKey{Node: node.node, End: unwind.End(min(c[ends][i], 255)), Expanded: c[expanded][i] != 0}
		key.Type, key.Tag = memoryType(c[types][i], string(tag.Bytes))
		f.sites.add(ownSite{process.serial, process.open(key)})
		f.definer = process.book
	}
	return nil
}

// roomFor returns how much room to add to a large table that lacks it for the entries that
// are coming, judging by how much is left to read. Copying tables as they grow would
// otherwise take most of the time for a million stacks.
func (r *reader) roomFor(coming, length, capacity, cost int) int {
	const large = 1 << 16
	const mostGrowth = 2 + 126*(bits.UintSize/64) // address space is scarce with 32 bits
	length += coming
	if length <= capacity || length < large {
		return 0
	}
	growth := min(max(1.5*float64(r.total)/float64(r.done+1), 1.5), mostGrowth)
	return coming + int(min(float64(length)*(growth-1), float64(r.allowance.fits(cost))))
}
