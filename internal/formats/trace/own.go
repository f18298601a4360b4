package trace

import (
	"bytes"
	"fmt"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
	"nativehook/unwind"
)

// Field numbers, from extension.proto. A field refers only to those with lower numbers.
const (
	extensionRecording  = 1
	extensionProcess    = 2
	extensionModule     = 3
	extensionName       = 4
	extensionFrames     = 5
	extensionNodes      = 6
	extensionSites      = 7
	extensionInterval   = 8
	extensionNote       = 9
	extensionFinished   = 10
	extensionUnrecorded = 11
	intervalRows        = 7
	intervalThreads     = 8
	processCommand      = 4
)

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
	columns   columns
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

func (r *ownReader) finish() {
	for _, process := range r.processes {
		if !process.ended && !r.profile.Incomplete {
			r.profile.Notef("the recording goes on in a later part, so blocks live at the end of this one count as leaked")
		}
	}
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
		for number := protowire.Number(extensionProcess); number <= extensionUnrecorded; number++ {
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
		return f.addFrames(field.bytes)
	case extensionNodes:
		return f.addNodes(field.bytes)
	case extensionSites:
		return f.addSites(field.bytes)
	case extensionInterval:
		return f.readInterval(field.bytes)
	case extensionNote:
		f.profile.Notef("%s", field.bytes)
	case extensionFinished:
		f.finished = field.value != 0
	case extensionUnrecorded:
		return decode(field.bytes, func(m *pb.Unrecorded) error {
			command := string(bytes.Join(m.Command, []byte(" ")))
			f.profile.Unrecorded = append(f.profile.Unrecorded, profile.Unrecorded{PID: m.Pid, Command: command, Reason: m.Reason})
			return nil
		})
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

func (f *ownFile) addFrames(message []byte) error {
	const modules, addresses, names, kinds = 1, 2, 3, 4
	c, err := f.columns.read(message, modules, addresses, names, kinds)
	if err != nil {
		return fmt.Errorf("frames: %w", err)
	}
	for i, module := range c[modules] {
		name, named := f.names[uint32(c[names][i])]
		if module >= uint64(len(f.modules)) || c[names][i] != 0 && !named {
			return fmt.Errorf("frame %d uses a module or name that is not defined", len(f.frames))
		}
		frame := profile.Frame{Module: f.modules[module], Kind: profile.FrameKind(c[kinds][i]), Address: c[addresses][i], Function: name}
		f.frames = append(f.frames, f.profile.Frame(frame))
	}
	return nil
}

func (f *ownFile) addNodes(message []byte) error {
	const callerDistances, frames = 1, 2
	c, err := f.columns.read(message, callerDistances, frames)
	if err != nil {
		return fmt.Errorf("nodes: %w", err)
	}
	if room := f.roomFor(len(c[frames]), len(f.nodes), cap(f.nodes)); room > 0 {
		f.nodes = profile.Reserve(f.nodes, room)
		f.profile.Reserve(room, 0)
	}
	for i, frame := range c[frames] {
		distance, caller := c[callerDistances][i], ownNode{}
		if frame == 0 || frame >= uint64(len(f.frames)) || distance > uint64(len(f.nodes)) {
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

func (f *ownFile) addSites(message []byte) error {
	const processes, nodes, types, ends, tags, expanded = 1, 2, 3, 4, 5, 6
	c, err := f.columns.read(message, processes, nodes, types, ends, expanded)
	if err != nil {
		return fmt.Errorf("sites: %w", err)
	}
	room := f.roomFor(len(c[nodes]), len(f.sites), cap(f.sites))
	f.sites, f.live = profile.Reserve(f.sites, room), profile.Reserve(f.live, room)
	if f.profile.Reserve(0, room); len(f.books) == 1 {
		f.books[0].accounts = profile.Reserve(f.books[0].accounts, room)
	}
	var process *ownProcess
	tag := fields{rest: message}
	for i, node := range c[nodes] {
		if i == 0 || c[processes][i] != c[processes][i-1] {
			process = f.processes[uint32(c[processes][i])]
		}
		if process == nil || node >= uint64(len(f.nodes)) || !tag.seek(tags) {
			return fmt.Errorf("site %d has no tag, or uses a process or node that is not defined", len(f.sites))
		}
		key := profile.SiteKey{Node: f.nodes[node].node, End: unwind.End(min(c[ends][i], 255)), Expanded: c[expanded][i] != 0}
		key.Type, key.Tag = memoryType(c[types][i], string(tag.bytes))
		f.sites = append(f.sites, ownSite{process.index, process.open(key)})
	}
	return nil
}

// roomFor returns how much room to add to a large table that lacks it for the entries that
// are coming, judging by how much is left to read. Copying tables as they grow would
// otherwise take most of the time for a million stacks.
func (r *reader) roomFor(coming, length, capacity int) int {
	const large = 1 << 16
	const mostGrowth = 2 + 126*(bits.UintSize/64) // address space is scarce with 32 bits
	if length += coming; length <= capacity || length < large {
		return 0
	}
	growth := min(max(1.5*float64(r.total)/float64(r.done+1), 1.5), mostGrowth)
	return coming + int(float64(length)*(growth-1))
}
