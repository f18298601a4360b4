package writer

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/proto"

	"nativehook/elf"
	"nativehook/internal/pb"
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
	threads  []threadIDs
	untagged map[uint64]uint64 // the size of each live mapping that was written with no type

	// For a process that began in an earlier part.
	restates        bool // its next interval is its first here
	allocated       map[blockKey]bool
	skipsRemainders bool

	rows      []rowState // by site
	staleRows int
	sweptAt   int64 // when no row was last stale
}

type frameIDs struct {
	id     uint32
	ip     uint64 // offline
	inline []byte // without stack ids: the Frame's fields, but for sp
}

// nodeIDs is a node's id, and in its top bit whether a StackMap has been written for it.
type nodeIDs uint32

const hasStack nodeIDs = 1 << 31

func (n nodeIDs) id() uint32 { return uint32(n &^ hasStack) }

// entry returns the element at i, growing the slice to hold it.
func entry[T any, I ~uint32](s *[]T, i I) *T {
	if int(i) >= len(*s) {
		*s = append(*s, make([]T, int(i)+1-len(*s))...)
	}
	return &(*s)[i]
}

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
	continued := p.written != nil
	if p.written = (&processIDs{file: t.ids, id: t.ids.processes, untagged: map[uint64]uint64{}, restates: continued}); continued {
		p.written.allocated = map[blockKey]bool{}
	}
	info := proto.CloneOf(p.Info)
	info.Id = p.written.id
	t.pending().Processes = append(t.pending().Processes, info)
	t.nameProcess(p)
}

func (t *Trace) defineName(kind byte, p *Process, id uint32, name string) {
	b, m := openMessage(t.batch, 0, kind)
	t.batch = m.close(appendUint(appendString(appendUint(b, 1, uint64(id)), 2, name), 3, uint64(p.Info.Pid)))
}

// namesByID reports whether the stock frames refer to a SymbolMap and a FilePathMap.
func (t *Trace) namesByID(f *Frame) bool {
	return t.config.StringCompressed && (!t.config.OfflineSymbolization || f.Script != "")
}

func (t *Trace) nameID(p *Process, f *Frame, d *description) uint32 {
	key := d.name
	if f.Script != "" {
		key = "\x00" + key // apart from native names, which offline mode keeps from SmartPerf
	}
	id := t.ids.names[key]
	if id != 0 || !d.known && !t.namesByID(f) {
		return id
	}
	id = uint32(len(t.ids.names) + 1)
	t.ids.names[key] = id
	if name := elf.Demangle(d.name); t.namesByID(f) {
		t.defineName(symbolMap, p, id, name)
	} else {
		t.pending().Names = append(t.pending().Names, &pb.FunctionName{Id: id, Name: []byte(name)})
	}
	return id
}

func (t *Trace) newPathID(p *Process, path string) uint32 {
	t.ids.paths++
	t.defineName(filePathMap, p, t.ids.paths, path)
	return t.ids.paths
}

func (t *Trace) pathID(p *Process, path string) uint32 {
	if t.ids.pathIDs[path] == 0 {
		t.ids.pathIDs[path] = t.newPathID(p, path)
	}
	return t.ids.pathIDs[path]
}

func (t *Trace) moduleID(m *Module) uint32 {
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
		t.defineFrame(p, &p.Frames[frame], ids)
	}
	return ids
}

// defineFrame is where a frame is symbolized, once.
func (t *Trace) defineFrame(p *Process, f *Frame, ids *frameIDs) {
	t.ids.frames++
	ids.id = t.ids.frames
	d := f.describe()
	t.touch(f.Module)
	name, module, kind := t.nameID(p, f, &d), t.moduleID(f.Module), pb.FrameKind_RETURN_ADDRESS
	if f.Script != "" {
		kind = pb.FrameKind_SCRIPT
	} else if f.Exact {
		kind = pb.FrameKind_EXACT_PC
	}
	x := t.pending()
	if x.Frames == nil {
		x.Frames = &pb.Frames{}
	}
	x.Frames.Module, x.Frames.Address, x.Frames.Kind = append(x.Frames.Module, module), append(x.Frames.Address, f.Address), append(x.Frames.Kind, kind)
	if x.Frames.Name = append(x.Frames.Name, 0); d.known {
		x.Frames.Name[len(x.Frames.Name)-1] = name
	}

	if t.config.OfflineSymbolization {
		if ids.ip = t.offlineAddress(p, f, ids.id); f.Script == "" {
			return
		}
	}
	fields := appendUint(appendUint(appendUint(nil, 1, f.PC), 5, d.offset), 6, d.symbolOffset)
	if t.namesByID(f) {
		fields = appendUint(appendUint(fields, 7, uint64(name)), 8, uint64(t.pathID(p, d.path)))
	} else {
		fields = appendString(appendString(fields, 3, elf.Demangle(d.name)), 4, d.path)
	}
	if !t.config.CallframeCompress {
		ids.inline = fields
		return
	}
	b, m := openMessage(t.batch, 0, frameMap)
	t.batch = m.close(appendUint(appendString(appendUint(b, 1, uint64(ids.id)), 2, fields), 3, uint64(p.Info.Pid)))
}

// touch gives back a binary's pages now and then: each new frame reads a few, for its
// unwind rule and its name, and seldom needs them again.
func (t *Trace) touch(m *Module) {
	const framesBetweenReleases = 128
	if m == nil || m.File == nil {
		return
	}
	if t.framesIn[m.File]++; t.framesIn[m.File]%framesBetweenReleases == 0 {
		t.toRelease = append(t.toRelease, m.File)
	}
}

// nodeIDs defines a stack in our prefix tree, and with it all its frames.
func (t *Trace) nodeIDs(p *Process, stack stats.StackID) *nodeIDs {
	ids := entry(&p.written.nodes, stack) // callers have lower ids, so this stays in place
	if *ids != 0 || stack < stats.Roots {
		return ids
	}
	frame, caller := p.Heap.Stacks.Node(stack)
	callerID, frameID := t.nodeIDs(p, caller).id(), t.frameIDs(p, frame).id
	t.ids.nodes++
	*ids = nodeIDs(t.ids.nodes)
	x := t.pending()
	if x.Nodes == nil {
		x.Nodes = &pb.Nodes{}
	}
	distance := uint32(0)
	if callerID != 0 {
		distance = ids.id() - callerID
	}
	x.Nodes.CallerDistance, x.Nodes.Frame = append(x.Nodes.CallerDistance, distance), append(x.Nodes.Frame, frameID)
	return ids
}

// sizeFrame marks the pseudo-frame that tells SmartPerf a stack's block size.
const sizeFrame = 0xffffff0000000000

// defineStack writes a StackMap for frames that are defined already. The size
// pseudo-frame goes only among addresses: among frame ids SmartPerf takes it for one.
func (t *Trace) defineStack(p *Process, id uint32, frames []uint32, size uint64) {
	b, m := openMessage(t.batch, 0, stackMap)
	b = appendUint(b, 1, uint64(id))
	var list int
	if t.config.OfflineSymbolization {
		if b, list = openField(b, 3); size != 0 && size&sizeFrame == 0 {
			b = binary.AppendUvarint(b, sizeFrame|size)
		}
		for _, frame := range frames {
			b = binary.AppendUvarint(b, p.written.frames[frame].ip)
		}
	} else {
		b, list = openField(b, 2)
		for _, frame := range frames {
			b = binary.AppendUvarint(b, uint64(p.written.frames[frame].id))
		}
	}
	t.batch = m.close(appendUint(closeField(b, list), 4, uint64(p.Info.Pid)))
}

// defineSites defines every site up to this one, so that ids ascend as the heap's do.
func (t *Trace) defineSites(p *Process, last stats.SiteID) {
	w := p.written
	w.sites = slices.Grow(w.sites, max(0, int(last)-len(w.sites)))
	for len(w.sites) < int(last) {
		site := p.Heap.Site(stats.SiteID(len(w.sites) + 1))
		node := t.nodeIDs(p, site.Stack).id()
		var root stats.StackID
		t.frames, root = p.Heap.Stacks.Frames(site.Stack, t.frames[:0])
		t.ids.sites++
		w.sites = append(w.sites, t.ids.sites)

		x := t.pending()
		if x.Sites == nil {
			x.Sites = &pb.Sites{}
		}
		s := x.Sites
		s.Process, s.Node, s.Type = append(s.Process, w.id), append(s.Node, node), append(s.Type, uint32(site.Type))
		s.End, s.Expanded = append(s.End, uint32(root&^ExpandedRoot)), append(s.Expanded, root&ExpandedRoot != 0)
		s.Tag = append(s.Tag, []byte(site.Tag))
		if !t.WantsChanges() {
			t.defineStack(p, t.ids.sites, t.frames, site.Size)
		}
		if len(s.Node) == 4096 {
			t.flush()
		}
		t.flushIfFull()
	}
}
