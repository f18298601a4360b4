package holders

import (
	goelf "debug/elf"
	"encoding/binary"
	"slices"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/reach"
)

// This file asks the loader where each module's thread-locals are. The order of loading would
// not tell, since a library takes the number and the place of one that was unloaded.

// A moduleWithLocals has what its loader keeps of them.
type moduleWithLocals struct {
	*module
	bytes  uint64
	offset uint64 // with glibc, how far they are from each thread's pointer
	number uint64 // with musl, their entry in each thread's table
}

// modulesWithLocals leaves out those for which glibc allocates them: they are heap blocks, and no roots.
func (r threadReader) modulesWithLocals() (found []moduleWithLocals) {
	const dynamicField, nextField = 2, 3 // of struct link_map
	const farthest = 1 << 30
	hasMusl := slices.ContainsFunc(r.modules, func(m *module) bool { return libraries.IsMusl(m.path) })
	link := r.firstLink()
	for range len(r.modules) + 1 {
		if m := r.modules.holding(r.wordAt(link, dynamicField)); m != nil {
			switch bytes, place := r.placeOfLocals(m, link); {
			case place == 0 || place > farthest:
			case hasMusl:
				found = append(found, moduleWithLocals{module: m, bytes: bytes, number: place})
			default:
				found = append(found, moduleWithLocals{module: m, bytes: bytes, offset: place})
			}
		}
		link = r.wordAt(link, nextField)
	}
	return found
}

// placeOfLocals searches the loader's record of a module, whose layout changes between versions. But
// both loaders keep the image's address, its size and the block's size, and three words on, the place.
func (r threadReader) placeOfLocals(m *module, link uint64) (bytes, place uint64) {
	const longestRecord, placeField = 256, 5 // in words
	image, imageBytes, bytes := m.file.ThreadLocals()
	for i := 0; i < longestRecord && bytes > 0; i++ {
		if r.wordAt(link, i) == m.bias+image && r.wordAt(link, i+1) == imageBytes && r.wordAt(link, i+2) == bytes {
			return bytes, r.wordAt(link, i+placeField)
		}
	}
	return 0, 0
}

// firstLink finds the loader's list as a debugger does, from the program's DT_DEBUG.
func (r threadReader) firstLink() uint64 {
	for _, m := range r.modules {
		if place, has := m.file.DynamicPlace(goelf.DT_DEBUG); has {
			if link := r.wordAt(r.wordAt(m.bias+place, 0), 1); link != 0 {
				return link
			}
		}
	}
	return 0
}

// localsOf returns where a thread has a module's thread-locals.
func (r threadReader) localsOf(t reach.Thread, m moduleWithLocals) uint64 {
	switch {
	case m.number == 0 && r.isAMD64():
		return t.Pointer - m.offset
	case m.number == 0:
		return t.Pointer + m.offset
	case r.isAMD64():
		return r.wordAt(r.wordAt(t.Pointer, 1), int(m.number))
	}
	return r.wordAt(r.wordAt(t.Pointer, -1), int(m.number))
}

// wordAt returns 0 for a word that cannot be read.
func (r threadReader) wordAt(address uint64, index int) uint64 {
	var bytes [8]byte
	size := r.space.Arch().WordSize
	_, _ = r.memory.ReadAt(bytes[:size], int64(address)+int64(index*size))
	return binary.LittleEndian.Uint64(bytes[:])
}
