package unwind

import (
	"math"
	"math/bits"
	"slices"
	"sort"

	"nativehook/elf"
)

// A Space is the address space of one process, as it is now.
type Space struct {
	arch     *Arch
	open     func(Mapping) *elf.File
	regions  []region // sorted and disjoint
	pacMask  uint64
	codeMask uint64
	cache    ruleCache
	walker   walker

	crossesGenerated bool // see CrossGeneratedCode
	fixedFrame       func(pc uint64) FixedFrame
}

// A region is a mapping, or what later mappings have left of one.
type region struct {
	Mapping
	module *module
	cached bool // the cache may hold rules for it
}

// A module is the file behind a mapping, opened when it is first needed.
type module struct {
	origin Mapping
	opened bool
	file   *elf.File
	tables tables
}

// NewSpace returns an empty space. It calls open at most once for a mapping,
// when an address in it is first used; nil means that there is no readable file.
// The files stay the caller's, and have to stay open while they are mapped.
func NewSpace(arch *Arch, open func(Mapping) *elf.File) *Space {
	s := &Space{arch: arch, open: open}
	s.updateMask()
	return s
}

// Arch returns the architecture that the space was made for.
func (s *Space) Arch() *Arch { return s.arch }

// Clone returns the space of a forked child. The two share their open files,
// and so belong to the same goroutine.
func (s *Space) Clone() *Space {
	return &Space{arch: s.arch, open: s.open, regions: slices.Clone(s.regions), pacMask: s.pacMask, codeMask: s.codeMask,
		crossesGenerated: s.crossesGenerated, fixedFrame: s.fixedFrame}
}

// Map adds a mapping, which replaces whatever it overlaps.
func (s *Space) Map(m Mapping) {
	s.replace(m.Start, m.End, region{Mapping: m, module: &module{origin: m}})
}

// Unmap removes the addresses from start up to end.
func (s *Space) Unmap(start, end uint64) { s.replace(start, end) }

func (s *Space) replace(start, end uint64, with ...region) {
	if start >= end {
		return
	}
	first := s.search(start)
	last, cached := first, false
	for ; last < len(s.regions) && s.regions[last].Start < end; last++ {
		cached = cached || s.regions[last].cached
	}
	if first < last {
		if head := s.regions[first]; head.Start < start {
			head.End = start
			with = slices.Insert(with, 0, head)
		}
		if tail := s.regions[last-1]; tail.End > end {
			tail.Offset, tail.Start = tail.Offset+end-tail.Start, end
			with = append(with, tail)
		}
	}
	s.regions = slices.Replace(s.regions, first, last, with...)
	if cached {
		s.cache.drop(start, end)
	}
	s.updateMask()
}

// search returns the index of the first region that ends above address.
func (s *Space) search(address uint64) int {
	return sort.Search(len(s.regions), func(i int) bool { return s.regions[i].End > address })
}

func (s *Space) regionAt(address uint64) *region {
	if i := s.search(address); i < len(s.regions) && s.regions[i].Start <= address {
		return &s.regions[i]
	}
	return nil
}

// Mappings returns the mappings in order of address.
func (s *Space) Mappings() []Mapping { return s.MappingsBelow(math.MaxUint64) }

// MappingsBelow returns those that begin below an address.
func (s *Space) MappingsBelow(end uint64) (mappings []Mapping) {
	for i := 0; i < len(s.regions) && s.regions[i].Start < end; i++ {
		mappings = append(mappings, s.regions[i].Mapping)
	}
	return mappings
}

// SetPACMask names the bits of an arm64 return address that hold its signature.
// With 0, the default, they are all bits above the address size that the
// mappings imply.
func (s *Space) SetPACMask(mask uint64) {
	s.pacMask = mask
	s.updateMask()
}

// CodeMask returns the mask that Strip applies. On arm64 without a PAC mask it
// may widen when a higher mapping is added.
func (s *Space) CodeMask() uint64 { return s.codeMask }

// Strip clears the signature and the Thumb bit of a code address.
func (s *Space) Strip(pc uint64) uint64 { return pc & s.codeMask }

func (s *Space) updateMask() {
	switch {
	case s.arch == ARM:
		s.codeMask = 0xfffffffe
	case s.arch != ARM64:
		s.codeMask = ^uint64(0)
	case s.pacMask != 0:
		s.codeMask = ^s.pacMask
	default:
		s.codeMask = 1<<s.addressBits() - 1
	}
}

// addressBits returns the smallest address size of arm64 Linux that holds every user mapping.
func (s *Space) addressBits() int {
	user := s.search(1 << 52)
	if user == 0 {
		return 48
	}
	needed := bits.Len64(s.regions[user-1].End - 1)
	for _, size := range [...]int{39, 42, 47, 48} {
		if needed <= size {
			return size
		}
	}
	return 52
}

// A Location is an address as its module knows it.
type Location struct {
	Mapping
	File    *elf.File // nil when there is none, or when the address is outside its code
	Address uint64    // the ELF address; without File, the offset in the mapped file
}

// Locate finds the mapping that holds a stripped pc. The mapping need not be
// marked executable, since qemu and hiperf get that wrong.
func (s *Space) Locate(pc uint64) (Location, bool) {
	r := s.regionAt(pc)
	if r == nil {
		return Location{}, false
	}
	return s.locateIn(r, pc), true
}

// FileAt returns the file of the mapping that holds an address, or nil.
func (s *Space) FileAt(address uint64) *elf.File {
	r := s.regionAt(address)
	if r == nil {
		return nil
	}
	return s.fileOf(r)
}

func (s *Space) locateIn(r *region, pc uint64) Location {
	offset := pc - r.Start + r.Offset
	if file := s.fileOf(r); file != nil {
		if address, ok := file.Address(offset); ok {
			return Location{r.Mapping, file, address}
		}
	}
	return Location{r.Mapping, nil, offset}
}

func (s *Space) fileOf(r *region) *elf.File {
	m := r.module
	if !m.opened {
		m.opened, m.file = true, s.open(m.origin)
		m.tables = tables{arch: s.arch, file: m.file}
	}
	return m.file
}
