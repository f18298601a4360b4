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

// The fields of struct link_map, in words.
const nameField, dynamicField, nextField = 1, 2, 3

// modulesWithLocals leaves out those for which glibc allocates them: they are heap blocks, and no roots.
func (r threadReader) modulesWithLocals() (found []moduleWithLocals) {
	const farthest = 1 << 30
	hasMusl := slices.ContainsFunc(r.modules, func(m *module) bool { return libraries.IsMusl(m.path) })
	link := r.firstLink()
	for i := range len(r.modules) + 1 {
		m := moduleWithLocals{module: r.modules.holding(r.wordAt(link, dynamicField))}
		if m.module != nil {
			_, _, m.bytes = m.file.ThreadLocals()
		}
		switch {
		case m.bytes == 0:
		case !hasMusl:
			m.offset = r.placeOfLocals(m.module, link, 1)
		case i == 0: // the program
			m.number = 1
		default: // OpenHarmony's links are apart from its records, but any musl's record ends in the name
			m.number = r.placeOfLocals(m.module, r.wordAt(link, nameField)&-uint64(r.space.Arch().WordSize), -1)
		}
		if place := max(m.offset, m.number); place > 0 && place < farthest {
			found = append(found, m)
		}
		link = r.wordAt(link, nextField)
	}
	return found
}

// placeOfLocals searches the loader's record of a module from one end, since its layout changes between versions. Both
// loaders keep the image's address, its size and the block's size, and three words on, the offset or the number.
func (r threadReader) placeOfLocals(m *module, end uint64, direction int) uint64 {
	const longestRecord, placeField = 256, 5 // in words
	image, imageBytes, bytes := m.file.ThreadLocals()
	for i := 0; i != direction*longestRecord; i += direction {
		if r.wordAt(end, i) == m.bias+image && r.wordAt(end, i+1) == imageBytes && r.wordAt(end, i+2) == bytes {
			return r.wordAt(end, i+placeField)
		}
	}
	return 0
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
