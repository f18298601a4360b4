package allocators

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"nativehook/elf"
	"nativehook/internal/allocators/prologue"
	"nativehook/internal/allocators/signature"
	"nativehook/internal/event"
	"nativehook/internal/frames"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/mapped"
	"nativehook/unwind"
)

// A Finder searches each file once, for all the processes of a session. Any goroutine may use it.
type Finder struct {
	pools       []signature.Pool
	hooksGoExit bool
	searches    sync.Map // *elf.File → func() findings
	found       sync.Map // the names of the pools' functions that some file has
}

// NewFinder returns a Finder that looks for these pools too. They have passed ParsePool.
// For a leak check, it also looks for the function by which a Go program ends.
func NewFinder(pools []string, hooksGoExit bool) *Finder {
	f := &Finder{hooksGoExit: hooksGoExit}
	for _, text := range pools {
		if pool, err := signature.ParsePool(text); err == nil {
			f.pools = append(f.pools, pool)
		}
	}
	return f
}

// Missing returns the pools' functions that no file has had so far.
func (f *Finder) Missing() (missing []string) {
	for _, pool := range f.pools {
		for _, name := range []string{pool.Allocate.Name, pool.Release.Name} {
			if _, isFound := f.found.Load(name); !isFound {
				missing = append(missing, name)
			}
		}
	}
	return missing
}

type findings struct {
	Allocator
	pools     []entry
	poolError error
	goExit    []entry
}

func (f *Finder) in(file *elf.File) findings {
	search, _ := f.searches.LoadOrStore(file, sync.OnceValue(func() findings { return f.search(file) }))
	return search.(func() findings)()
}

func (f *Finder) search(file *elf.File) findings {
	found := findings{Allocator: Find(file)}
	if libraries.IsLibc(file.Name()) || libraries.IsLoader(file.Name()) || isClient(file) {
		return found
	}
	if f.hooksGoExit && isProgram(file) {
		found.goExit = findGoExit(file)
	}
	for _, pool := range f.pools {
		for _, function := range []signature.PoolFunction{pool.Allocate, pool.Release} {
			entries, err := findPoolFunction(file, function, pool.Allocate.Name)
			if len(entries) > 0 || err != nil {
				f.found.Store(function.Name, true)
			}
			found.pools = append(found.pools, entries...)
			found.poolError = errors.Join(found.poolError, err)
		}
	}
	return found
}

// A Planner follows the modules of one process.
type Planner struct {
	finder  *Finder
	planned map[loadedAt]uint64 // with the start of the mapping by which each was found
	holders map[loadedAt]holder
	found   []Allocator
	inPools map[string]bool // the names of the pool functions that were found
}

type module struct {
	file *elf.File
	bias uint64
}

// A loadedAt tells modules apart. Patching splits a module's code into several mappings, each with its own elf.File.
type loadedAt struct{ inode, bias uint64 }

// NewPlanner returns a Planner that has seen no module.
func (f *Finder) NewPlanner() *Planner {
	return &Planner{finder: f, planned: map[loadedAt]uint64{}, holders: map[loadedAt]holder{}, inPools: map[string]bool{}}
}

// Plan returns the detours for the modules that are new in a space, and an error for each that has
// functions which cannot be hooked. allMappings is called only if some code has to be patched.
func (p *Planner) Plan(space *unwind.Space, change frames.MapsChange, allMappings func() []unwind.Mapping) (detours []event.Detour, failures []error) {
	if len(change.Gone) > 0 {
		p.forgetUnloaded(space)
	}
	room := trampolineRoom{read: allMappings}
	for _, mapping := range change.Added {
		m, at := moduleAt(space, mapping.Start)
		if _, isPlanned := p.planned[at]; isPlanned || m.file == nil {
			continue
		}
		p.planned[at] = mapping.Start
		found := p.finder.in(m.file)
		if found.IsLibc && p.isLoadedTwice(space, at) {
			failures = append(failures, errSecondLibc)
			continue
		}
		p.remember(found, m, at)
		planned, err := m.plan(found, func() uint64 { return room.near(mapping.Start) })
		detours = append(detours, planned...)
		failures = append(failures, err...)
	}
	return detours, failures
}

var errSecondLibc = errors.New("it has a second C library, as dlmopen or LD_AUDIT loads, whose heap cannot be hooked")

// isLoadedTwice takes a C library. A file on another file system, such as a memfd, can have the same inode number.
func (p *Planner) isLoadedTwice(space *unwind.Space, at loadedAt) bool {
	for other, start := range p.planned {
		if other.inode != at.inode || other == at {
			continue
		}
		if file := space.FileAt(start); file != nil && p.finder.in(file).IsLibc {
			return true
		}
	}
	return false
}

// moduleAt returns a module without a file if there is none.
func moduleAt(space *unwind.Space, address uint64) (module, loadedAt) {
	file := space.FileAt(address)
	if file == nil {
		return module{}, loadedAt{}
	}
	at, _ := space.Locate(address)
	bias := biasOf(file, at.Mapping)
	return module{file, bias}, loadedAt{at.Inode, bias}
}

func (p *Planner) forgetUnloaded(space *unwind.Space) {
	for at, start := range p.planned {
		if _, now := moduleAt(space, start); now != at {
			delete(p.planned, at)
			delete(p.holders, at)
		}
	}
}

// plan takes the function that finds an area for trampolines.
func (m module) plan(found findings, newArea func() uint64) (detours []event.Detour, failures []error) {
	toPatch := found.pools
	if found.LinkedIn {
		toPatch = slices.Concat(toPatch, found.entries)
	} else {
		detours = m.bySymbols(found.entries)
	}
	if len(found.goExit) > 0 {
		patches, _ := m.byPatches(found.goExit, newArea()) // without them, its leak check does not run
		detours = append(detours, patches...)
	}
	if found.hasNoSymbols() {
		failures = append(failures, found.cannotPatch(m.file, errNoSymbols))
	}
	if len(found.unknown) > 0 {
		failures = append(failures, fmt.Errorf("%s in %s has entry points that we do not know: %.200s",
			found.Name, path.Base(m.file.Name()), strings.Join(found.unknown, ", ")))
	}
	if found.poolError != nil {
		return detours, append(failures, found.poolError)
	}
	if len(toPatch) == 0 {
		return detours, failures
	}
	patches, err := m.byPatches(toPatch, newArea())
	if err != nil {
		failures = append(failures, found.cannotPatch(m.file, err))
	}
	return append(detours, patches...), failures
}

// trampolineRoom reads the mappings once, when they are first needed.
type trampolineRoom struct {
	read  func() []unwind.Mapping
	taken []unwind.Mapping
}

func (r *trampolineRoom) near(code uint64) uint64 {
	if r.taken == nil {
		r.taken = r.read()
	}
	return placeTrampolines(&r.taken, code)
}

func (f findings) cannotPatch(file *elf.File, cause error) error {
	subject := "the allocator"
	if f.LinkedIn {
		subject = f.Name
	}
	return fmt.Errorf("%s in %s cannot be patched: %w", subject, path.Base(file.Name()), cause)
}

func biasOf(file *elf.File, code unwind.Mapping) uint64 {
	address, offset := file.Code()
	return code.Start - code.Offset + offset - address
}

func (p *Planner) remember(found findings, m module, at loadedAt) {
	if found.Name != "" && !found.IsLibc {
		p.holders[at] = holder{m, found.Allocator}
	}
	isKnown := slices.ContainsFunc(p.found, func(a Allocator) bool { return a.String() == found.String() })
	if found.Name != "" && !isKnown {
		p.found = append(p.found, found.Allocator)
	}
	for _, e := range found.pools {
		p.inPools[e.Name] = true
	}
}

// Names names the allocators that were found. The C library's is named only if there is no other.
func (p *Planner) Names() string { return Describe(p.found) }

// Describe names some allocators. The C library's is named only if there is no other.
func Describe(found []Allocator) string {
	var libc, others []string
	for _, a := range found {
		if a.IsLibc {
			libc = []string{a.Name}
		} else if a.Name != "" && !slices.Contains(others, a.String()) {
			others = append(others, a.String())
		}
	}
	if len(others) == 0 {
		return strings.Join(libc, "")
	}
	return strings.Join(others, " and ")
}

// HasOtherThanLibc reports whether some allocator is not the C library's.
func (p *Planner) HasOtherThanLibc() bool {
	return slices.ContainsFunc(p.found, func(a Allocator) bool { return !a.IsLibc })
}

// PoolFunctions returns the names of those that were found.
func (p *Planner) PoolFunctions() map[string]bool { return p.inPools }

func (m module) bySymbols(entries []entry) (detours []event.Detour) {
	type key struct {
		name    string
		address uint64
	}
	seen := map[key]bool{}
	for _, e := range entries {
		if !seen[key{e.Name, e.Address}] {
			seen[key{e.Name, e.Address}] = true
			detours = append(detours, event.Detour{Name: e.Name, Function: m.bias + e.Address, Bias: m.bias, Shape: e.shape})
		}
	}
	return detours
}

// byPatches returns a detour for each function, or for none. area is where their trampolines go.
func (m module) byPatches(entries []entry, area uint64) (detours []event.Detour, err error) {
	if area == 0 {
		return nil, errors.New("there is no free address near its code")
	}
	patched := map[uint64]bool{}
	for _, e := range entries {
		if patched[e.Address] { // under another name
			continue
		}
		patched[e.Address] = true
		if e.shape.Role == event.VisitHeap { // which the client only calls
			detours = append(detours, m.bySymbols([]entry{e})...)
			continue
		}
		trampoline := area + uint64(len(detours))*prologue.TrampolineBytes
		patch, err := prologue.Patch(m.file.Machine(), m.function(e.Symbol), trampoline)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", e.Name, err)
		}
		detours = append(detours, event.Detour{Name: e.nameForClient(), Function: m.bias + e.Address, Bias: m.bias, Shape: e.shape, Patch: patch})
	}
	return detours, nil
}

// function copies a function's code, and the few bytes after it that belong to no other.
func (m module) function(symbol elf.Symbol) prologue.Function {
	const longestFunction, mostSpare = 1 << 20, 16
	f := prologue.Function{Address: m.bias + symbol.Address, Size: int(min(symbol.Size, longestFunction))}
	length := f.Size
	for ; length < mostSpare; length++ {
		if _, isTaken := m.file.Symbol(symbol.Address + uint64(length)); isTaken {
			break
		}
	}
	_ = mapped.Guard(func() { // a file that was truncated leaves the code empty
		code := m.file.From(symbol.Address)
		f.Code = slices.Clone(code[:min(length, len(code))])
	})
	return f
}

// CanPatch says why a linked-in allocator's functions cannot be patched, or returns nil.
func (a Allocator) CanPatch(file *elf.File) error {
	if !a.LinkedIn {
		return nil
	}
	if a.hasNoSymbols() {
		return errNoSymbols
	}
	_, err := module{file, 2 * areaBytes}.byPatches(a.entries, areaBytes)
	return err
}

// areaBytes is the client's TRAMPOLINE_AREA.
const areaBytes = 0x10000

// placeTrampolines returns a free area below some code and within a jump of it, or 0, and adds it to the mappings.
// It keeps away from the top of a gap, where the kernel puts the next mapping.
func placeTrampolines(mappings *[]unwind.Mapping, code uint64) uint64 {
	const distance, reach = 16 << 20, 1 << 30
	for i, above := range slices.Backward(*mappings) {
		var gapStart uint64
		if i > 0 {
			gapStart = (*mappings)[i-1].End
		}
		if above.Start > code || above.Start < gapStart+4*areaBytes {
			continue
		}
		area := (above.Start - min(distance, (above.Start-gapStart)/2)) &^ (areaBytes - 1)
		if code-area > reach {
			break
		}
		*mappings = slices.Insert(*mappings, i, unwind.Mapping{Start: area, End: area + areaBytes})
		return area
	}
	return 0
}
