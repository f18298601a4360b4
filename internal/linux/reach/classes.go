package reach

import (
	"bytes"
	"math"
	"regexp"

	"nativehook/internal/text/names"
)

// An object of a class with virtual functions begins with the address of its vtable. The two words
// before that are 0 and the class's type_info, whose second word leads to the mangled name.

// classes numbers the vtables that blocks begin with.
type classes struct {
	names    []string
	byVtable map[uint64]uint16 // 0 for an address in a module that is none
	next     int               // the first block whose start has not been read
}

func newClasses() classes { return classes{names: []string{""}, byVtable: map[uint64]uint16{}} }

// nameClasses sets the Class of the blocks that begin in some memory.
func (s *scan) nameClasses(address uint64, memory []byte) {
	end := address + uint64(len(memory))
	for c := &s.classes; c.next < len(s.blocks) && s.blocks[c.next].Addr < end; c.next++ {
		b := &s.blocks[c.next]
		if b.Addr >= address && b.Addr+s.word64() <= min(end, b.End()) {
			b.Class = s.classOf(s.word(memory[b.Addr-address:]))
		}
	}
}

func (s *scan) classOf(vtable uint64) uint16 {
	const mostTried = 1 << 20
	c := &s.classes
	if vtable%s.word64() != 0 || !s.isInModule(vtable) {
		return 0
	}
	class, isKnown := c.byVtable[vtable]
	if isKnown || len(c.byVtable) >= mostTried || len(c.names) > math.MaxUint16 {
		return class
	}
	if name := s.readClassName(vtable); name != "" {
		class, c.names = uint16(len(c.names)), append(c.names, name)
	}
	c.byVtable[vtable] = class
	return class
}

func (s *scan) isInModule(address uint64) bool {
	r := s.regionAt(address)
	return r != nil && r.HasFile() && !r.Shared && !r.Device && r.Readable
}

// mangledType may begin with a star, which marks a class that is local to its file.
var mangledType = regexp.MustCompile(`^\*?([0-9NSZ][\w$.]+)$`)

func (s *scan) readClassName(vtable uint64) string {
	const longestName = 2048
	if s.wordAt(vtable, -2) != 0 {
		return ""
	}
	info := s.wordAt(vtable, -1)
	if info == 0 && s.NameVtable != nil {
		return s.NameVtable(vtable)
	}
	if !s.isInModule(info) || !s.isInModule(s.wordAt(info, 0)) || !s.isInModule(s.wordAt(info, 1)) {
		return ""
	}
	text := make([]byte, longestName)
	_, _ = s.memory.ReadAt(text, int64(s.wordAt(info, 1))) // what is not read stays zero
	text, _, _ = bytes.Cut(text, []byte{0})
	match := mangledType.FindSubmatch(text)
	if match == nil {
		return ""
	}
	return names.ClassOfVtable("_ZTV" + string(match[1]))
}
