package machinecode

import (
	"maps"
	"slices"
	"strings"

	"nativehook/elf"
	"nativehook/internal/mapped"
)

// A Role is what a function does with the allocator.
type Role uint8

// The roles.
const (
	Unknown   Role = iota
	Wrapper        // it takes a size, allocates that much, and returns the block unused
	FixedSize      // each of its allocations has a size that it chose itself
)

// An origin says what a value was computed from. A constant has none.
type origin uint16

const (
	parameters origin = 1<<8 - 1 // a bit for each of the function's
	variable   origin = 1 << 8   // memory, or the result of a call
	block      origin = 1 << 9   // an allocation whose size came from a parameter
)

// sizeArguments has a bit for each argument of an allocation function that makes up the size.
var sizeArguments = map[string]origin{
	"malloc": 0b1, "valloc": 0b1, "calloc": 0b11, "realloc": 0b10, "reallocarray": 0b110, "memalign": 0b10, "aligned_alloc": 0b10,
}

// A wrapper may pass its block to these.
var bookkeeping = []string{"memset", "__memset_chk", "bzero", "malloc_usable_size"}

const (
	largestWrapper = 400 // bytes of code
	mostSteps      = 1500
	mostLayers     = 3 // of wrappers around wrappers
)

// RoleOf follows the function that holds an address, which lies in the call that led to an allocation.
func RoleOf(file *elf.File, address uint64) Role {
	w := walker{program: program{file, instructionSets[file.Machine()]}, steps: new(int), inCall: address}
	if w.instructionSet == nil || w.decode == nil || mapped.Guard(func() { w.walkFunction(address) }) != nil {
		return Unknown
	}
	switch {
	case w.passedOn != 0:
		return Wrapper
	case w.allocates && w.allSizes == 0:
		return FixedSize
	}
	return Unknown
}

// A walker tries each path through one function.
type walker struct {
	program
	function elf.Symbol
	layer    int
	inCall   uint64 // of the outermost walker: only the call at this address can be to another wrapper
	decoded  map[uint64]instruction
	steps    *int // shared with the walkers of its callees

	allocates bool
	allSizes  origin
	passedOn  origin // the parameters that make up the size of a block that it returns
}

// A path is the state on one way through the function.
type path struct {
	values  map[location]origin
	visited map[uint64]bool
	size    origin // of its block
}

func (w *walker) walkFunction(address uint64) {
	var found bool
	if w.function, found = w.functionAt(address); !found || w.function.Size > largestWrapper {
		return
	}
	start := path{values: map[location]origin{{}: variable}, visited: map[uint64]bool{}}
	for i, register := range w.arguments {
		start.values[register] = 1 << i
	}
	w.decoded = map[uint64]instruction{}
	w.walk(w.function.Address, start)
}

func (w *walker) holds(address uint64) bool { return address-w.function.Address < w.function.Size }

func (w *walker) walk(at uint64, p path) {
	for ; w.holds(at) && !p.visited[at] && *w.steps < mostSteps; *w.steps++ {
		p.visited[at] = true
		next, known := w.decoded[at]
		if !known {
			next = w.decode(w.From(at), at)
			w.decoded[at] = next
		}
		mayWrap := w.layer > 0 || w.inCall-at < next.length
		at += next.length
		switch next.operation {
		case undecoded:
			return
		case compute:
			if !p.compute(next.flows) {
				return
			}
		case call:
			if !w.call(next.destination, mayWrap, &p) || mayWrap && w.layer == 0 && p.size == 0 {
				return
			}
		case branch:
			*w.steps++
			w.walk(next.destination.address, path{maps.Clone(p.values), maps.Clone(p.visited), p.size})
		case jump:
			at = next.destination.address
			if !w.holds(at) && w.call(next.destination, mayWrap, &p) { // a tail call
				w.leave(p)
			}
		case leave:
			w.leave(p)
			return
		}
	}
}

// compute reports whether the path may still be a wrapper's, which keeps no pointer to its block.
func (p *path) compute(flows []flow) bool {
	for _, f := range flows {
		var value origin
		for _, from := range f.from {
			known, wasSet := p.values[from]
			if !wasSet {
				known = variable
			}
			value |= known
		}
		if f.to != (location{}) {
			p.values[f.to] = value
		} else if value&block != 0 {
			return false
		}
	}
	return true
}

// call reports whether the path may still be a wrapper's, which makes no use of its block.
func (w *walker) call(to destination, mayWrap bool, p *path) bool {
	name, result := w.nameOf(to), variable
	switch sizes := w.sizeArgumentsOf(name, to, mayWrap); {
	case sizes != 0:
		var size origin
		for i, register := range w.arguments {
			if sizes&(1<<i) != 0 {
				size |= p.values[register]
			}
		}
		w.allocates, w.allSizes = true, w.allSizes|size
		if size&parameters != 0 && size&variable == 0 {
			result, p.size = block, size&parameters
		}
	case slices.Contains(bookkeeping, name):
		if strings.Contains(name, "memset") {
			result = p.values[w.arguments[0]]
		}
	case (p.values[w.arguments[0]]|p.values[w.arguments[1]])&block != 0:
		return false
	}
	for _, register := range w.clobbered {
		p.values[register] = variable
	}
	p.values[w.result] = result
	return true
}

// sizeArgumentsOf is 0 for a function that is neither an allocation function nor a wrapper.
func (w *walker) sizeArgumentsOf(name string, to destination, mayWrap bool) origin {
	if strings.HasPrefix(name, "_Znw") || strings.HasPrefix(name, "_Zna") { // operator new and new[]
		return 0b1
	}
	if known := sizeArguments[name]; known != 0 || !mayWrap || w.layer == mostLayers {
		return known
	}
	callee := walker{program: w.program, layer: w.layer + 1, steps: w.steps}
	if function, isHere := w.functionAt(to.address); isHere && function.Address == to.address {
		callee.walkFunction(to.address)
	}
	return callee.passedOn
}

func (w *walker) leave(p path) {
	if p.values[w.result]&block != 0 {
		w.passedOn |= p.size
	}
}
