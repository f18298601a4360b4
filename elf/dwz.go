package elf

import (
	"bytes"
	"path/filepath"
	"slices"
)

// dwz moves the DWARF that several binaries have in common into one shared file. Distributions
// build their debug packages that way, and without that file inlined calls have no names.

// sharedLink returns the path of the shared file, and the id that proves which one it is.
func (f *File) sharedLink() (path string, id []byte) {
	if link := f.Section(".gnu_debugaltlink").Bytes; link != nil {
		name, id, _ := bytes.Cut(link, []byte{0})
		return string(name), id
	}
	path, id, _ = f.supplementaryLink()
	return path, id
}

// supplementaryLink reads .debug_sup, which is the same link as DWARF 5 has it. The shared file has one too.
func (f *File) supplementaryLink() (path string, id []byte, isShared bool) {
	const flagAt, nameAt = 2, 3
	link := f.Section(".debug_sup").Bytes
	if len(link) < nameAt {
		return "", nil, false
	}
	name, rest, _ := bytes.Cut(link[nameAt:], []byte{0})
	if len(rest) > 0 {
		id = rest[1:] // after its length
	}
	return string(name), id, link[flagAt] != 0
}

// openShared returns the DWARF that source has in a shared file, or nil.
func (x *lineIndex) openShared(source *File) (*debugInfo, error) {
	link, id := source.sharedLink()
	if link == "" || len(id) > maxIDSize {
		return nil, nil
	}
	for path := range x.file.sharedCandidates(source, link, id) {
		candidate := openCandidate(path, x.file.opts)
		if candidate == nil {
			continue
		}
		if _, own, isShared := candidate.supplementaryLink(); isShared {
			candidate.buildID = bytes.Clone(own)
		}
		if !x.file.opts.vouch(candidate, x.file.name, id) {
			candidate.Close()
			continue
		}
		x.opened = append(x.opened, candidate)
		sections := candidate.dwarfSections()
		if sections["info"] == nil { // the binaries shared only strings
			return &debugInfo{strings: sections["str"]}, nil
		}
		return sections.open()
	}
	x.file.opts.warnf("%s: some inlined calls have no names, since its shared debug file %s was not found", x.file.name, link)
	return nil, nil
}

func (f *File) sharedCandidates(source *File, link string, id []byte) func(func(string) bool) {
	paths := []string{link}
	if !filepath.IsAbs(link) {
		home := source.name
		if target, err := filepath.EvalSymlinks(home); err == nil { // .build-id holds links
			home = target
		}
		paths[0] = filepath.Join(filepath.Dir(home), link)
	}
	for _, dir := range append(slices.Clone(f.opts.SymbolDirs), systemDebugDir) {
		_, belowDebug, _ := bytes.Cut([]byte(link), []byte(systemDebugDir))
		paths = append(paths, buildIDPaths(dir, id)...)
		paths = append(paths, under(dir, link), filepath.Join(dir, filepath.Base(link)))
		if len(belowDebug) > 0 {
			paths = append(paths, under(dir, string(belowDebug)))
		}
	}
	return f.opts.thenFetched(paths, id)
}
