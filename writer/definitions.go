package writer

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/coverage"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/frames"
	"nativehook/stats"
)

// Every id is defined once, just before its first use, and is unique in the file.
// A stock FrameMap has the id of our frame. A stock StackMap has the id of our site
// in statistics, and of our node otherwise.

type moduleKey struct{ path, buildID string }

type fileIDs struct {
	processes, frames, nodes, sites, paths uint32
	nodesWritten                           uint32

	names       map[string]uint32 // by mangled name
	pathIDs     map[string]uint32
	modules     map[moduleKey]uint32
	threadNames map[uint32]bool
	offline     offlineMaps
}

func newFileIDs() *fileIDs {
	return &fileIDs{
		names: map[string]uint32{}, pathIDs: map[string]uint32{}, modules: map[moduleKey]uint32{},
		threadNames: map[uint32]bool{}, offline: newOfflineMaps(),
	}
}

// processIDs maps a process's own ids to the file's. 0 is not defined yet.
type processIDs struct {
	file     *fileIDs
	id       uint32
	frames   []frameIDs
	nodes    []nodeIDs
	sites    []uint32
	latest   stackList
	untagged map[uint64]uint64 // the size of each live mapping that was written with no type

	threads           []threadIDs
	sharedThreadNames map[string]uint32

	// For a process that began in an earlier part.
	restates        bool // its next interval is its first here
	allocated       map[blockKey]bool
	skipsRemainders bool

	censusWrittenAt uint64
	survivors       []stats.Survivor   // as the file has them
	coverage        *coverage.Coverage // as the file has it; nil before the first interval

	rows      []rowState // by site
	staleRows int
	sweptAt   int64 // when no row was last stale
}

type frameIDs struct {
	id     uint32
	ip     uint64 // offline
	inline []byte // without stack ids: the Frame's fields, but for sp
}

// entry returns the element at i, growing the slice to hold it.
func entry[T any, I ~uint32](s *[]T, i I) *T {
	if int(i) >= cap(*s) {
		*s = slices.Grow(*s, int(i)+1) // doubling, where append would copy a large one five times over
	}
	*s = (*s)[:max(len(*s), int(i)+1)]
	return &(*s)[i]
}

// Introduce gives a process its place in the file now, and not when it first has something to write.
func (t *Trace) Introduce(p *Process) { t.processIDs(p) }

func (t *Trace) processIDs(p *Process) *processIDs {
	if t.partEnded {
		t.nextPart()
	}
	if p.written == nil || p.written.file != t.ids {
		t.defineProcess(p)
	}
	return p.written
}

func (t *Trace) defineProcess(p *Process) {
	t.ids.processes++
	beganEarlier := p.written != nil
	p.written = &processIDs{
		file:              t.ids,
		id:                t.ids.processes,
		untagged:          map[uint64]uint64{},
		sharedThreadNames: map[string]uint32{},
		restates:          beganEarlier,
	}
	if beganEarlier {
		p.written.allocated = map[blockKey]bool{}
	}
	info := proto.CloneOf(p.Info)
	info.Id = p.written.id
	t.pending().Processes = append(t.pending().Processes, info)
	t.nameProcess(p)
}

func (t *Trace) defineName(kind byte, p *Process, id uint32, name string) {
	b, m := openMessage(t.batch, 0, kind)
	b = appendUint(b, field.NameMapId, uint64(id))
	b = appendString(b, field.NameMapName, name)
	b = appendUint(b, field.NameMapPid, uint64(p.Info.Pid))
	t.batch = m.close(b)
}

// namesByID reports whether the stock frames refer to a SymbolMap and a FilePathMap.
func (t *Trace) namesByID(f *frames.Frame) bool {
	return t.options.Config.StringCompressed && (!t.options.Config.OfflineSymbolization || f.Script != "")
}

func (t *Trace) nameID(p *Process, f *frames.Frame, d *frames.Name) uint32 {
	key := d.Symbol
	if f.Script != "" {
		key = "\x00" + key // apart from native names, which offline mode keeps from SmartPerf
	}
	id := t.ids.names[key]
	if id != 0 || !d.Known && !t.namesByID(f) {
		return id
	}
	id = uint32(len(t.ids.names) + 1)
	t.ids.names[key] = id
	if name := d.Function(); t.namesByID(f) {
		t.defineName(field.NativeHookDataSymbolName, p, id, name)
	} else {
		t.pending().Names = append(t.pending().Names, &pb.FunctionName{Id: id, Name: []byte(name)})
	}
	return id
}

func (t *Trace) newPathID(p *Process, path string) uint32 {
	t.ids.paths++
	t.defineName(field.NativeHookDataFilePath, p, t.ids.paths, path)
	return t.ids.paths
}

func (t *Trace) pathID(p *Process, path string) uint32 {
	if t.ids.pathIDs[path] == 0 {
		t.ids.pathIDs[path] = t.newPathID(p, path)
	}
	return t.ids.pathIDs[path]
}

func (t *Trace) moduleID(m *frames.Module) uint32 {
	if m == nil {
		return 0
	}
	key := moduleKey{path: m.Path}
	if m.File != nil {
		key.buildID = string(m.File.BuildID())
	}
	if t.ids.modules[key] == 0 {
		t.ids.modules[key] = uint32(len(t.ids.modules) + 1)
		t.pending().Modules = append(t.pending().Modules, &pb.Module{Path: []byte(key.path), BuildId: []byte(key.buildID)})
	}
	return t.ids.modules[key]
}

func (t *Trace) frameIDs(p *Process, frame uint32) *frameIDs {
	ids := entry(&p.written.frames, frame)
	if ids.id == 0 {
		t.defineFrame(p, &p.Code.Frames[frame], ids)
	}
	return ids
}

// defineFrame is where a frame is symbolized, once.
func (t *Trace) defineFrame(p *Process, f *frames.Frame, ids *frameIDs) {
	t.ids.frames++
	ids.id = t.ids.frames
	name := f.Name()
	nameID := t.nameID(p, f, &name)
	symbolID := nameID
	if !name.Known {
		symbolID = 0
	}
	t.newFrames.add(uint64(t.moduleID(f.Module)), f.Address, uint64(symbolID), uint64(kindOf(f)))
	if f.NoTable {
		t.pending().FramesWithoutTable = append(t.pending().FramesWithoutTable, ids.id)
	}

	if t.options.Config.OfflineSymbolization {
		ids.ip = t.offlineAddress(p, f, &name, ids.id)
		if f.Script == "" { // SmartPerf names it from its address
			return
		}
	}
	encoded := t.encodeFrame(p, f, &name, nameID)
	if !t.options.Config.CallframeCompress {
		ids.inline = encoded
		return
	}
	b, m := openMessage(t.batch, 0, field.NativeHookDataFrameMap)
	b = appendUint(b, field.FrameMapId, uint64(ids.id))
	b = appendString(b, field.FrameMapFrame, encoded)
	b = appendUint(b, field.FrameMapPid, uint64(p.Info.Pid))
	t.batch = m.close(b)
}

// nameLate names the frames that were defined without a name. The stock messages keep their addresses.
func (t *Trace) nameLate(p *Process, renamed []uint32) {
	for _, frame := range renamed {
		id := entry(&p.written.frames, frame).id
		if id == 0 {
			continue
		}
		f := &p.Code.Frames[frame]
		late := &pb.LateName{Frame: id, Name: []byte(f.Name().Symbol)}
		if f.Script != "" {
			late.Script = []byte(f.Module.Path)
		}
		t.pending().LateNames = append(t.pending().LateNames, late)
	}
}

func kindOf(f *frames.Frame) pb.FrameKind {
	switch {
	case f.Script != "":
		return pb.FrameKind_SCRIPT
	case f.Exact:
		return pb.FrameKind_EXACT_PC
	}
	return pb.FrameKind_RETURN_ADDRESS
}

// encodeFrame returns the fields of a stock Frame, all but its sp.
func (t *Trace) encodeFrame(p *Process, f *frames.Frame, name *frames.Name, nameID uint32) []byte {
	b := appendUint(nil, field.FrameIp, f.PC)
	b = appendUint(b, field.FrameOffset, name.Start)
	b = appendUint(b, field.FrameSymbolOffset, name.FromStart)
	if t.namesByID(f) {
		b = appendUint(b, field.FrameSymbolNameId, uint64(nameID))
		return appendUint(b, field.FrameFilePathId, uint64(t.pathID(p, name.Path)))
	}
	b = appendString(b, field.FrameSymbolName, name.Function())
	return appendString(b, field.FrameFilePath, name.Path)
}
