package holders

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"sort"

	"nativehook/daemon/internal/feature"
	"nativehook/elf"
	"nativehook/internal/formats/pb"
	"nativehook/internal/heapgraph"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/reach"
	"nativehook/stats"
)

// A group is a variable, a thread's stack or a mapping: what a reader takes for one root.
// Without symbols, all of a module's variables are one group. The addresses of places then let a report tell them apart.
type group struct {
	kind   pb.PlaceKind
	start  uint64 // of the variable or the mapping; a thread's id
	module *module
	name   string // of the variable, mangled; of the thread; the mapping's path
	site   uint32 // that made the mapping
}

// A place is where some roots lie in a group: a word or a run of them in a variable, or a frame of a stack.
type place struct {
	of                   group
	group                uint32 // numbered from 1, in order of place
	address, lastAddress uint64 // in the module's file
	frame                *frame
}

type placedRoot struct {
	to    heapgraph.Link
	place uint32
}

// An area is memory of one kind.
type area struct {
	pages.Span
	kind   pb.PlaceKind
	module *module
	base   uint64 // what the module's addresses count from
	thread *thread
	name   string
	site   uint32
}

// areas do not overlap, and ascend.
type areas []area

func sorted(list areas) areas {
	slices.SortFunc(list, func(a, b area) int { return cmp.Compare(a.Start, b.Start) })
	return list
}

func (list areas) find(address uint64) *area {
	i := sort.Search(len(list), func(i int) bool { return list[i].Start > address }) - 1
	if i < 0 || address >= list[i].End {
		return nil
	}
	return &list[i]
}

// places knows what each part of a process's memory is.
type places struct{ layers []areas } // the first that has an address counts

func newPlaces(parts feature.Parts, threads []reach.Thread, memory io.ReaderAt, found *reach.Result) *places {
	var globals, mappings, regions areas
	modules := modulesOf(parts.Frames.Space())
	for _, m := range modules {
		for _, segment := range m.file.WritableSegments() {
			span := pages.Span{Start: m.bias + segment.Address, End: m.bias + segment.Address + segment.Size}
			globals = append(globals, area{Span: span, kind: pb.PlaceKind_GLOBAL, module: m, base: m.bias})
		}
	}
	for b := range parts.Heap.LiveMappings() {
		if b.Type == stats.Mmap {
			mappings = append(mappings, area{Span: pages.Span{Start: b.Addr, End: b.Addr + b.Size}, kind: pb.PlaceKind_MAPPING, site: uint32(b.Site)})
		}
	}
	for _, r := range found.Regions {
		regions = append(regions, area{Span: pages.Span{Start: r.Start, End: r.End}, kind: pb.PlaceKind_MAPPING, name: r.Path})
	}
	t := threadReader{space: parts.Frames.Space(), memory: memory, modules: modules, regions: regions}
	locals, descriptors, stacks := t.read(threads)
	return &places{[]areas{sorted(locals), sorted(descriptors), sorted(stacks), sorted(globals), mappings, regions}}
}

func (p *places) areaOf(address uint64) *area {
	for _, layer := range p.layers {
		if a := layer.find(address); a != nil {
			return a
		}
	}
	return &area{kind: pb.PlaceKind_MAPPING}
}

// markWeak marks the roots in the standard libraries' frames, whose slots are full of what earlier calls have left,
// and in their variables, which list what the program holds and have constants that look like 32-bit addresses.
func (p *places) markWeak(roots []heapgraph.Root) {
	for i := range roots {
		a := p.areaOf(roots[i].At)
		isInTheirFrames := a.thread != nil && roots[i].At < a.thread.ownFrom
		roots[i].IsWeak = isInTheirFrames || a.module != nil && a.module.isPlumbing
	}
}

func (p *places) placeOf(address uint64) place {
	a := p.areaOf(address)
	at := place{of: group{kind: a.kind, module: a.module, name: a.name, site: a.site}}
	switch {
	case a.thread != nil:
		at.of.start, at.frame = uint64(a.thread.id), a.thread.frameAt(address)
		at.address = at.frame.sp
	case a.module != nil:
		at.address = address - a.base
		storage := map[pb.PlaceKind]elf.Storage{pb.PlaceKind_THREAD_LOCAL: elf.ThreadLocal}[a.kind]
		variable, _ := a.module.file.Variable(storage, at.address)
		at.of.start, at.of.name = variable.Address, variable.Name
	}
	at.lastAddress = at.address
	return at
}

func compareGroups(a, b group) int {
	return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.module.order(), b.module.order()), cmp.Compare(a.start, b.start),
		cmp.Compare(a.name, b.name), cmp.Compare(a.site, b.site))
}

// placeRoots returns the places in order, globals first, and the roots in order of place.
func (p *places) placeRoots(graph *heapgraph.Graph) (all []place, placed []placedRoot) {
	type word struct {
		address uint64
		frame   *frame
		to      heapgraph.Link
	}
	byGroup := map[group][]word{}
	for _, root := range graph.Roots {
		at := p.placeOf(root.At)
		byGroup[at.of] = append(byGroup[at.of], word{at.address, at.frame, root.To})
	}
	all, placed = make([]place, 1), make([]placedRoot, 0, len(graph.Roots))
	for i, of := range slices.SortedFunc(maps.Keys(byGroup), compareGroups) {
		words := byGroup[of]
		slices.SortFunc(words, func(a, b word) int { return cmp.Compare(a.address, b.address) })
		for len(words) > 0 {
			run := words[:lengthOfRun(words, func(w word) (uint64, uint32) { return w.address, graph.Blocks[w.to.Block()].Owner })]
			words = words[len(run):]
			all = append(all, place{of: of, group: uint32(i + 1), address: run[0].address, lastAddress: run[len(run)-1].address, frame: run[0].frame})
			for _, w := range run {
				placed = append(placed, placedRoot{w.to, uint32(len(all) - 1)})
			}
		}
	}
	return all, placed
}

// lengthOfRun returns how many of the first roots are one place: those at one address, or a long
// row that leads to blocks of one site, which is an array.
func lengthOfRun[W any](words []W, describe func(W) (address uint64, site uint32)) int {
	const shortestArray = 64
	address, site := describe(words[0])
	atAddress, ofSite := 0, 0
	for i, w := range words {
		otherAddress, otherSite := describe(w)
		if otherAddress == address {
			atAddress++
		} else if otherSite != site {
			break
		}
		ofSite = i + 1
	}
	if ofSite >= shortestArray {
		return ofSite
	}
	return atAddress
}
