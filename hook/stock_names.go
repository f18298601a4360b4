package hook

import "bytes"

// This file finds the names of mappings and of traced memory, which come in records of their own.

const longestTag = 256

type mappedFile struct {
	addr, size uint64
	path       []byte
	fixed      bool
	tagged     bool // its tag record has been seen
}

func (f *mappedFile) name() []byte { return f.path[bytes.LastIndexByte(f.path, '/')+1:] }

// recentFile returns the latest file mapping that passes a test, or nil.
func (d *stockDecoder) recentFile(test func(*mappedFile) bool) *mappedFile {
	for age := range d.files {
		f := &d.files[(d.latest+len(d.files)-age)%len(d.files)]
		if f.size != 0 && test(f) {
			return f
		}
	}
	return nil
}

func (d *stockDecoder) addFile(fixed bool) {
	ev := &d.event
	if fixed && len(ev.Text) == 0 {
		ev.Text = d.pathOfSegment(ev.Addr)
	}
	d.latest = (d.latest + 1) % len(d.files)
	f := &d.files[d.latest]
	*f = mappedFile{addr: ev.Addr, size: ev.Size, path: append(f.path[:0], ev.Text...), fixed: fixed}
	ev.Text = f.path
}

// pathOfSegment is for 4.1, which sends a path only with the mapping that reserves a library's room.
func (d *stockDecoder) pathOfSegment(addr uint64) []byte {
	room := d.recentFile(func(f *mappedFile) bool { return !f.fixed && addr-f.addr < f.size })
	if room == nil {
		room = d.recentFile(func(f *mappedFile) bool { return !f.fixed })
	}
	if room == nil {
		return nil
	}
	return room.path
}

func (d *stockDecoder) addTag(id uint16, name []byte) {
	if d.dialect.collidingTags {
		// A mapping's tag may have the id of traced memory's, and must not replace it.
		mapping := d.recentFile(func(f *mappedFile) bool { return !f.tagged && bytes.Equal(f.name(), name) })
		if mapping != nil {
			mapping.tagged = true
			return
		}
	}
	if id != 0 && (d.tags[id] == nil || d.dialect.oneUseTags) {
		d.tags[id] = bytes.Clone(name[:min(len(name), longestTag)])
	}
}

// takeTag returns an id's text. Where an id serves one record it is then forgotten, or a
// dropped tag record would leave an old text in force when the id comes round again.
func (d *stockDecoder) takeTag(id uint16) []byte {
	name := d.tags[id]
	if d.dialect.oneUseTags {
		delete(d.tags, id)
	}
	return name
}

// fileName prefers the path, since a process sends a tag's text only to its first recording.
func (d *stockDecoder) fileName(addr uint64, id uint16) []byte {
	var tag []byte
	if !d.dialect.collidingTags {
		tag = d.takeTag(id)
	}
	mapping := d.recentFile(func(f *mappedFile) bool { return f.addr == addr })
	if mapping == nil || len(mapping.path) == 0 {
		return tag
	}
	return mapping.name()
}
